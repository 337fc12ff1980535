"""Guess from a column's name what it holds. A name alone never decides; see `identifiers`.

The last word says what a column is, and earlier words only what it is about: `salary_account` is
an account, and `company_director` is a person.
"""

import re
import unicodedata
from enum import Enum


class ColumnNameHint(Enum):
    """For a personal hint, the value is what the user is told that the column holds."""

    PERSON_NAME = "names"
    NAME_OR_ADDRESS = "names or addresses"  # may also be a product's name, or a kind of address
    CONTACT = "contact details"
    PERSON_NUMBER = "personal or account numbers"
    KEY = "customer or loan numbers"
    BIRTH_DATE = "dates of birth"
    MAYBE_NAME = "names of people"  # `billing_name`, but also `tariff_name`
    MAYBE_NUMBER = "a number that was issued"  # `loan_account`, but also `checking_account`
    AMOUNT = "an amount of money"
    COUNT = "a count, a duration or a ratio"
    GROUP = "a place, an organisation or a product"
    NONE = "nothing"

    @property
    def is_personal(self) -> bool:
        return self in _PERSONAL_ENDINGS


def _any_of(words: str) -> str:
    """Build a pattern for the words of a list. An underscore inside a word may be left out."""
    return "(?:" + "|".join(word.replace("_", "_?") for word in words.split()) + ")"


def _ending(words: str, chinese: str) -> re.Pattern[str]:
    """Match the names that end in one of the words. Chinese has no breaks between its words."""
    return re.compile(rf"(?:(?:^|_){_any_of(words)}|{_any_of(chinese)})$")


def _containing(words: str, chinese: str) -> re.Pattern[str]:
    """Match the names that have one of the words anywhere."""
    return re.compile(rf"(?:^|_){_any_of(words)}(?:_|$)|{_any_of(chinese)}")


_PERSON = _any_of(
    """customer cust client cliente kunden? borrower applicant debtor member user person holder
    card_holder account_holder guarantor spouse contact owner party consumer nasabah
    director payee payer beneficiary"""
)
_NUMBER = _any_of("id no nr nbr num number numero nummer key ref reference code uuid")
_NAME = _any_of("name nm")
_LOAN = _any_of("account acct acc loan application app contract agreement card device")
_PHONE = _any_of("(tele|cell|mobile|home|work)?phone mobile cell tel fax contact")
_DOCUMENT = _any_of(
    """national nat citizen resident personal tax taxpayer passport licen[cs]e social_security
    national_insurance identity identification id_card ^id cert voter bank_account credit_card"""
)

# These say "the number of a person", whatever comes before them: `salary_account_no`.
_NUMBER_ENDINGS = {
    ColumnNameHint.CONTACT: _ending(f"{_PHONE}_{_NUMBER}", "手机号码? 电话号码"),
    ColumnNameHint.PERSON_NUMBER: _ending(
        f"{_DOCUMENT}_{_NUMBER}", "身份证件?号码? 证件号码? 护照号码? 社保号 卡号 [账帐]号"
    ),
    ColumnNameHint.KEY: _ending(
        f"({_PERSON}|{_LOAN})_{_NUMBER} ^{_NUMBER}_{_PERSON}",
        "(客户|用户|会员|借款人|合同|借据|贷款|申请|账户)_(编号|编码|号码?|id) 顧客番号",
    ),
}

_AMOUNT = _any_of(
    """amount amt income inc salary wage pay earning revenue turnover sales profit balance bal limit
    principal price value size cost fee payment pmt instal+ment debt exposure ead asset deposit
    liabilit(y|ie) saving spend expense rent outstanding total sum avg mean max min cent idr vnd rp
    usd pendapatan penghasilan gaji plafon pinjaman saldo thu_nhap luong so_tien du_no ingreso renda
    monto valor einkommen betrag revenu montant"""
)
_LEADING_AMOUNT = """amount amt balance income price pendapatan penghasilan gaji plafon saldo
    thu_nhap so_tien du_no ingreso renda monto valor revenu montant"""
_COUNT = _any_of("count cnt age day week month year tenure term score rate ratio flag")
_GROUP = _any_of(
    """zip zipcode postal postcode pin_code plz prefix area region state province city town county
    district country municipality msa branch office store shop outlet dealer dealership merchant
    retailer broker agent agency partner vendor supplier manufacturer lender servicer employer
    company industry sector naics sic mcc occupation job title profession school product sku plan
    model make brand campaign channel source purpose segment group class category type grade band
    bucket status reason domain provider carrier version bank_(code|id|name) sort_code routing"""
)
_CHINESE_AMOUNT = "额 额度 收入 工资 价 价格 价值 资产 负债 本金 元"
_CHINESE_COUNT = "数 数量 年龄 时长"
_CHINESE_GROUP = _any_of(
    """省份? 市 地区 区域 区划 邮编 网点 银行 支行 分行 开户行 联行 机构 门店 商户 经销商 单位
    公司 行业 职业 产品 渠道 用途 类型 状态"""
)

# The first that matches wins. `branch_id` is a group, since a group's number is not a person's.
_OTHER_NAMES = (
    (
        ColumnNameHint.AMOUNT,
        _ending(f"{_AMOUNT}s?(_(monthly|annual|yearly|gross|net))?", _CHINESE_AMOUNT),
    ),
    (ColumnNameHint.COUNT, _ending(f"{_COUNT}s?", _CHINESE_COUNT)),
    (
        ColumnNameHint.GROUP,
        _ending(
            f"{_GROUP}(_({_NUMBER}|{_NAME}|cd|desc|description))?",
            f"{_CHINESE_GROUP}_(名称?|[代编]码|编?号|id)?",
        ),
    ),
    (ColumnNameHint.MAYBE_NUMBER, _ending(f"{_NUMBER} account acct card", "号码? 账户 卡")),
    # These lead a name as often as they end it: `amt_credit`, `saldo_akhir`, `days_employed`.
    (
        ColumnNameHint.AMOUNT,
        _containing(_LEADING_AMOUNT, "金额 余额"),
    ),
    (ColumnNameHint.COUNT, _containing(f"^{_COUNT}s?", "是否")),
    (ColumnNameHint.MAYBE_NAME, _ending(f"{_NAME} {_PERSON}", "名称? 人")),
)
_MENTIONS_NO_PERSON = _containing(
    f"({_AMOUNT}|{_COUNT}|{_GROUP})s? has is", f"{_CHINESE_GROUP} 是否"
)

_PERSONAL_ENDINGS = {
    ColumnNameHint.PERSON_NAME: _ending(
        f"""(first|last|full|given|family|middle|maiden|sur|fore|legal|f|l|{_PERSON})_{_NAME}
        apellidos? prenom (vor|nach)name nama_lengkap ho_ten""",
        "姓名 名字 客户名称? 户名 联系人 氏名 성명 фио",
    ),
    ColumnNameHint.NAME_OR_ADDRESS: _ending(
        """^name ^nom ^nombre ^nome ^nama address addr address_line street adresse anschrift
        direccion endereco alamat dia_chi""",
        "地址 住址 住所 주소 адрес",
    ),
    ColumnNameHint.CONTACT: _ending(
        f"{_PHONE} e_mail msisdn whatsapp telefono? telefone celular telepon hp dien_thoai sdt ip",
        "手机 电话 電話(番号)? 联系方式 邮箱 电子邮件 телефон",
    ),
    ColumnNameHint.PERSON_NUMBER: _ending(
        """ssn sin nino tin itin nric nik ktp npwp cpf dni nie nif curp rut pesel bsn aadhaa?r pan
        cccd cmnd bvn passport iban imei vin (number|licen[cs]e)_plate""",
        "身份证 银行卡 车牌号? 车架号",
    ),
    ColumnNameHint.KEY: _ending(
        f"^{_PERSON} ^account ^acct ^id cif uid uuid guid", "^客户 ^用户 ^借款人"
    ),
    ColumnNameHint.BIRTH_DATE: _ending(
        """dob birth_(date|dt) birthday geburtsdatum fecha_(de_)?nacimiento
        date_(de_)?naissance tanggal_lahir ngay_sinh""",
        "出生日期 生日 生年月日",
    ),
}


def hint_of(name: str) -> ColumnNameHint:
    words = _words(name)
    for hint, pattern in _NUMBER_ENDINGS.items():
        if pattern.search(words):
            return hint
    for hint, pattern in _PERSONAL_ENDINGS.items():
        if pattern.search(words):
            # `has_phone` is a flag, but `office_phone` is a number. Only the values can tell.
            return ColumnNameHint.MAYBE_NAME if _MENTIONS_NO_PERSON.search(words) else hint
    return next(
        (hint for hint, pattern in _OTHER_NAMES if pattern.search(words)), ColumnNameHint.NONE
    )


def _words(name: str) -> str:
    """Return the name as lower-case words with underscores between them, the main word last.

    `HomePhone2_hash` gives `home_phone`, and `name_on_loan` gives `loan_name`.
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name[-200:]).replace("#", "_no").casefold()
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced))
    words = re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", unaccented).replace("đ", "d"))
    joined = re.sub(r"(_(hash|hashed|md|sha|masked|enc|raw|last))+$", "", "_".join(words))
    return re.sub(r"^(.+?)_(?:of|on|at|per|since|with)_(.+)$", r"\2_\1", joined)
