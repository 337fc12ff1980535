"""What a column's name suggests that it holds. A name alone never decides; see `identifiers`."""

import re
import unicodedata
from enum import Enum


class Hint(Enum):
    """For a personal hint, the value is what the user is told that the column holds."""

    PERSON_NAME = "names"
    NAME_OR_ADDRESS = "names or addresses"  # may also be a product's name, or a kind of address
    CONTACT = "contact details"
    PERSON_NUMBER = "personal or account numbers"
    KEY = "customer or loan numbers"
    BIRTH_DATE = "dates of birth"
    MEASURE = "an amount or a count"
    GROUP = "a place, an organisation or a product"
    NONE = "nothing"

    @property
    def is_personal(self) -> bool:
        return self not in (Hint.MEASURE, Hint.GROUP, Hint.NONE)


def _any_of(words: str) -> str:
    """A pattern for the words of a list. An underscore inside a word may be left out."""
    return "(?:" + "|".join(word.replace("_", "_?") for word in words.split()) + ")"


def _ending(words: str, chinese: str) -> re.Pattern[str]:
    """Names that end in one of the words. Chinese has no breaks between its words."""
    return re.compile(rf"(?:(?:^|_){_any_of(words)}|{_any_of(chinese)})$")


def _containing(words: str, chinese: str) -> re.Pattern[str]:
    """Names that have one of the words, or its plural, anywhere."""
    return re.compile(rf"(?:^|_){_any_of(words)}(?:e?s)?(?:_|$)|{_any_of(chinese)}")


_PERSON = _any_of(
    """customer cust client cliente kunden? borrower applicant debtor member user person holder
    card_holder account_holder guarantor spouse contact owner party consumer nasabah"""
)
_NUMBER = _any_of("id no nr nbr num number numero nummer key ref reference code uuid")
_LOAN = _any_of("account acct acc loan application app contract agreement card device")
_PHONE = _any_of("(tele|cell|mobile|home|work)?phone mobile cell tel fax contact")
_DOCUMENT = _any_of(
    """national nat citizen resident personal tax taxpayer passport licen[cs]e social_security
    national_insurance identity identification id_card ^id cert voter bank_account credit_card"""
)

# These say "the number of a person", whatever comes before them: `salary_account_no`.
_NUMBERED = {
    Hint.CONTACT: _ending(f"{_PHONE}_{_NUMBER}", "手机号码? 电话号码"),
    Hint.PERSON_NUMBER: _ending(
        f"{_DOCUMENT}_{_NUMBER}", "身份证件?号码? 证件号码? 护照号码? 社保号 卡号 [账帐]号"
    ),
    Hint.KEY: _ending(
        f"({_PERSON}|{_LOAN})_{_NUMBER} ^(id|no|numero)_{_PERSON}",
        "(客户|用户|会员|借款人|合同|借据|贷款|申请|账户)_(编号|编码|号码?|id) 顧客番号",
    ),
}

_MEASURE = _containing(
    """amount amt income inc salary wage earning revenue turnover sales profit balance bal limit
    principal price value cost fee payment pmt instal+ment debt loan exposure ead asset
    liabilit(y|ie) deposit saving spend expense bill rent mortgage collateral outstanding total sum
    avg mean max min cent idr vnd rp usd count cnt ^n ^num ^number age day week month year tenure
    term score rate ratio flag has is pendapatan penghasilan gaji plafon pinjaman saldo thu_nhap
    luong so_tien du_no ingreso renda monto valor einkommen betrag revenu montant""",
    "金额 收入 余额 额度 工资 价 资产 负债 本金 数量 次数 笔数 年龄 时长 天数 期数 是否",
)
_GROUP = _containing(
    """zip zipcode postal postcode plz prefix area region state province city town county district
    country municipality msa branch office store shop outlet dealer dealership merchant retailer
    broker agent agency partner vendor supplier manufacturer lender servicer employer company
    industry sector naics sic mcc occupation job title profession school product sku plan model make
    brand campaign channel source purpose segment group class category type grade band bucket status
    reason domain provider carrier version""",
    """省 市 地区 区域 区划 邮编 网点 支行 分行 机构 门店 商户 经销商 单位 行业 职业 产品 渠道 用途
    类型 状态""",
)

_PLAIN = {
    Hint.PERSON_NAME: _ending(
        f"""(first|last|full|given|family|middle|maiden|sur|fore|legal|f|l|{_PERSON})_name
        apellidos? prenom (vor|nach)name nama_lengkap ho_ten""",
        "姓名 名字 客户名称? 联系人 氏名 성명 фио",
    ),
    Hint.NAME_OR_ADDRESS: _ending(
        """^name ^nom ^nombre ^nome ^nama address addr address_line street adresse anschrift
        direccion endereco alamat dia_chi""",
        "地址 住址 住所 주소 адрес",
    ),
    Hint.CONTACT: _ending(
        f"{_PHONE} e_mail msisdn whatsapp telefono? telefone celular telepon hp dien_thoai sdt ip",
        "手机 电话 電話(番号)? 联系方式 邮箱 电子邮件 телефон",
    ),
    Hint.PERSON_NUMBER: _ending(
        """ssn sin nino tin itin nric nik ktp npwp cpf dni nie nif curp rut pesel bsn aadhaa?r pan
        cccd cmnd bvn passport iban imei""",
        "身份证 银行卡",
    ),
    Hint.KEY: _ending(f"^{_PERSON} ^account ^acct ^id cif uid uuid guid", "^客户 ^用户 ^借款人"),
    Hint.BIRTH_DATE: _ending(
        """dob birth_(date|dt) birthday date_of_birth geburtsdatum fecha_(de_)?nacimiento
        date_(de_)?naissance tanggal_lahir ngay_sinh""",
        "出生日期 生日 生年月日",
    ),
}


def hint_of(name: str) -> Hint:
    words = _words(name)
    for hint, pattern in _NUMBERED.items():
        if pattern.search(words):
            return hint
    personal = next((hint for hint, pattern in _PLAIN.items() if pattern.search(words)), None)
    measure, group = _MEASURE.search(words), _GROUP.search(words)
    if personal:
        # `has_phone` is a flag, but `office_phone` is a number. Only the values can tell.
        return Hint.NONE if measure or group else personal
    if measure:
        return Hint.MEASURE
    return Hint.GROUP if group else Hint.NONE


def _words(name: str) -> str:
    """Lower-case words with underscores between them: `HomePhone2_hash` gives `home_phone`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[-200:]).replace("#", "_no").casefold()
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced))
    words = re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", unaccented).replace("đ", "d"))
    return re.sub(r"(_(hash|hashed|md|sha|masked|enc|raw))+$", "", "_".join(words))
