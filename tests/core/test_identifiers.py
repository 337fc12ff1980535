"""Columns that identify a person are skipped, and the features that resemble them are not."""

import uuid

import numpy as np
import polars as pl
import pytest

from tests.support.build import frozen

CUSTOMERS = 600


def numbers(rng, low, high):
    return (low + rng.choice(high - low, CUSTOMERS, replace=False)).tolist()


def spelled(form, low, high):
    """Distinct numbers, whose digits take the places of the form's {}."""
    return lambda rng: [form.format(*str(each)) for each in numbers(rng, low, high)]


def words(rng):
    return ["".join(rng.choice(list("abcdefghik"), 7)).title() for _ in range(CUSTOMERS)]


def amounts(median, sigma):
    return lambda rng: rng.lognormal(np.log(median), sigma, CUSTOMERS).astype(int).tolist()


def choice(values):
    return lambda rng: rng.choice(values, CUSTOMERS).tolist()


# Each gives a value for every customer. They are tried under a name that says nothing.
PERSONAL = {
    "email": lambda rng: [f"{each}@example.com" for each in words(rng)],
    "US phone": spelled("(555) {}{}{}-{}{}{}{}", 10**6, 10**7),
    "international phone": spelled("+44 7700 {}{}{} {}{}{}", 10**5, 10**6),
    "plus and digits": spelled("+86138{}{}{}{}{}{}{}{}", 10**7, 10**8),
    "leading zero": spelled("0812{}{}{}{}{}{}", 10**5, 10**6),
    "Chinese mobile": lambda rng: numbers(rng, 13 * 10**9, 19 * 10**9),
    "phone as a float": lambda rng: list(map(float, numbers(rng, 2 * 10**9, 10**10))),
    "SSN": spelled("{}{}{}-{}{}-{}{}{}{}", 10**8, 9 * 10**8),
    "SSN without its zeros": lambda rng: numbers(rng, 10**6, 9 * 10**8),
    "Chinese id": lambda rng: [
        f"11010519{each}{'0123456789X'[each % 11]}" for each in numbers(rng, 10**8, 10**9)
    ],
    "card": spelled("4000 0000 {}{}{}{} {}{}{}{}", 10**7, 10**8),
    "card as a number": lambda rng: numbers(rng, 4 * 10**15, 6 * 10**15),
    "IBAN": spelled("DE0037040044{}{}{}{}{}{}{}{}00", 10**7, 10**8),
    "IP": lambda rng: [f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}" for n in numbers(rng, 0, 2**24)],
    "UUID": lambda rng: [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(CUSTOMERS)],
    "customer key": lambda rng: [f"C{at:04}" for at in range(CUSTOMERS)],
    "serial number": lambda rng: list(range(500_001, 500_001 + CUSTOMERS)),
    "person's name": lambda rng: [f"{a} {b}" for a, b in zip(words(rng), words(rng), strict=True)],
}

NAMED = {
    "CustomerNo": lambda rng: numbers(rng, 1000, 90_000),
    "客户号": lambda rng: numbers(rng, 1000, 90_000),
    "salary_account_no": lambda rng: numbers(rng, 1000, 90_000),
    "loan_id": lambda rng: numbers(rng, 1, 2000),
    "first_name": lambda rng: choice(words(rng)[:15])(rng),
    "姓名": lambda rng: [chr(0x4E00 + at) + chr(0x5E00 + at) for at in range(CUSTOMERS)],
    "Home Address 1": lambda rng: [f"{len(each)} {each} Street" for each in words(rng)],
    "no_hp": lambda rng: [n // 10 ** (n % 3) for n in numbers(rng, 81 * 10**9, 89 * 10**9)],
    "Teléfono": lambda rng: numbers(rng, 10**6, 10**7),
    "office_phone": lambda rng: numbers(rng, 2 * 10**9, 10**10),
    "payment_card": lambda rng: numbers(rng, 4 * 10**15, 6 * 10**15),
    "date_of_birth": lambda rng: numbers(rng, 18_000, 37_000),  # a spreadsheet's day numbers
    # A word for money, a duration or a company, which is not what the column holds.
    "loan_account": lambda rng: numbers(rng, 10**6, 10**7),
    "salary_account": lambda rng: numbers(rng, 10**10, 10**11),
    "payment_account": lambda rng: numbers(rng, 10**7, 10**8),
    "deposit_acct": lambda rng: numbers(rng, 10**9, 10**10),
    "mortgage_number": lambda rng: numbers(rng, 10**9, 10**10),
    "payment_destination": lambda rng: numbers(rng, 10**9, 10**10),
    "phone_day": lambda rng: numbers(rng, 2 * 10**9, 10**10),
    "num_client": lambda rng: numbers(rng, 10**6, 10**7),
    "num_compte": lambda rng: numbers(rng, 10**10, 10**11),
    "ssn_last4": lambda rng: numbers(rng, 1000, 10_000),
    "工资账户": lambda rng: numbers(rng, 10**11, 10**12),
    "collateral_vin": spelled("1HGCM8263A{}{}{}{}{}{}{}", 10**6, 10**7),
    "number_plate": lambda rng: [each.upper() for each in words(rng)],
    "postcode": lambda rng: [
        f"{w[0]}{at % 90} {at % 7}{w[1:3]}".upper() for at, w in enumerate(words(rng))
    ],
    "loan_holder": PERSONAL["person's name"],
    "name_on_loan": PERSONAL["person's name"],
    "company_director": PERSONAL["person's name"],
    "bill_to": PERSONAL["person's name"],
    "account_name": PERSONAL["person's name"],
    "billing_name": PERSONAL["person's name"],
    "mortgage_holder_name": PERSONAL["person's name"],
    "cust_nm": PERSONAL["person's name"],
    "单位负责人": PERSONAL["person's name"],
}

FEATURES = {
    "has_phone": choice([0, 1]),
    "phone": choice(["yes", "no"]),
    "mobile": choice([f"brand {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]),
    "email_domain": choice([f"mail{at}.example.com" for at in range(40)]),
    "phone_tenure": choice(range(240)),
    "num_accounts": choice(range(40)),
    "card_num": choice(range(30)),
    "address": choice(range(35)),  # years at it
    "checking_account": amounts(3000, 1.0),
    "client_name": choice(["ios", "android", "web", "kiosk"]),
    "DAYS_BIRTH": lambda rng: numbers(rng, -25_000, -7000),
    "branch_id": choice(range(10_000_100, 10_000_300)),
    "dealer_code": choice([f"D{at:06}" for at in range(250)]),
    "product_name": choice([f"Loan plan {at}" for at in range(30)]),
    "name": choice(["Gold", "Silver", "Classic", "Student", "Business"]),
    "zip_prefix": choice([f"{at:03}xx" for at in range(10, 900)]),
    "x1": choice([f"{at:03}xx" for at in range(10, 900)]),
    "x2": choice([str(uuid.UUID(int=at * 2**90)) for at in range(6)]),
    "x3": choice(["1000000-2000000", "2000000-5000000", "10 000 000", "100-500"]),
    "x4": choice(range(300, 851)),
    "x5": amounts(3e7, 0.4),
    "x6": amounts(3e10, 0.3),
    "x7": amounts(4e12, 1.0),
    "x8": lambda rng: [1000 * each for each in numbers(rng, 10**4, 10**5)],
    "x9": lambda rng: rng.uniform(1e8, 1e9, CUSTOMERS).round(2).tolist(),
    "monthly_income": lambda rng: numbers(rng, 10**7, 10**8),
    "pendapatan": lambda rng: numbers(rng, 10**9, 10**10),
    "年收入": lambda rng: numbers(rng, 10**10, 10**11),
    "AMT_CREDIT": lambda rng: numbers(rng, 10**7, 10**8),
    "gross_pay": lambda rng: numbers(rng, 10**7, 5 * 10**7),
    "贷款金额(元)": lambda rng: numbers(rng, 10**7, 10**8),
    "savings_account": amounts(3e6, 0.8),
    "loan": amounts(3e7, 0.5),
    "app_num": lambda rng: rng.geometric(0.015, CUSTOMERS).tolist(),
    "total_account_num": lambda rng: rng.geometric(0.03, CUSTOMERS).tolist(),
    "months_at_address": choice(range(400)),
    "fico_co_borrower": choice(range(550, 850)),
    "bank_code": choice(range(10**8, 10**9, 15_000_017)),
    "name_of_employer": choice([f"Employer {at}" for at in range(250)]),
    "开户行名称": choice([f"第{at}支行" for at in range(250)]),
}

# Loans for each customer, and rows for each loan.
SHAPES = {
    "one row": ([1], [1]),
    "12 months": ([1], [12]),
    "60 months": ([1], [60]),
    "several loans": ([1, 1, 2, 3], [24]),
    "customers come and go": ([1], range(1, 25)),
    "most leave early": ([1], [min(36, round(1.07**at)) for at in range(56)]),
}


def table(makers, shape, dirty=False):
    rng = np.random.default_rng(3)
    loans, months = SHAPES[shape]
    owner = np.repeat(np.arange(CUSTOMERS), rng.choice(loans, CUSTOMERS))
    loan = np.repeat(np.arange(owner.size), rng.choice(months, owner.size))
    columns = {}
    for name, make in makers.items():
        values = make(rng)
        if dirty:
            values = list(map(str, values))
            values[::4] = [None] * len(values[::4])
            values[1::10] = ["unknown"] * len(values[1::10])
        columns[name] = pl.Series(values).gather(owner[loan])
    return columns | {"pd": rng.random(loan.size), "key": loan}


def features_of(columns, with_id):
    options = {"id": "key"} if with_id else {"exclude": ["key"]}
    return {each.name for each in frozen(columns, **options).baseline.features} - {"pd"}


@pytest.mark.parametrize("dirty", [False, True], ids=["clean", "dirty"])
@pytest.mark.parametrize("with_id", [False, True], ids=["no id", "id"])
@pytest.mark.parametrize("shape", SHAPES)
def test_columns_that_identify_a_person_are_skipped(shape, with_id, dirty):
    kinds = {f"v{at}": kind for at, kind in enumerate(PERSONAL)}
    makers = {name: PERSONAL[kind] for name, kind in kinds.items()} | NAMED
    kept = features_of(table(makers, shape, dirty), with_id)
    assert {kinds.get(name, name) for name in kept} == set()


@pytest.mark.parametrize("with_id", [False, True], ids=["no id", "id"])
@pytest.mark.parametrize("shape", SHAPES)
def test_amounts_and_codes_stay(shape, with_id):
    # Text that differs in most rows has always been skipped as free text.
    free_text = {"zip_prefix", "x1"} if shape == "one row" else set()
    assert features_of(table(FEATURES, shape), with_id) == FEATURES.keys() - free_text


@pytest.mark.parametrize("size", [3000, 30_000])
@pytest.mark.parametrize("skew", [0, 1])
def test_hundreds_of_codes_under_a_plain_name_stay(size, skew):
    shares = 1 / np.arange(1, 201) ** skew
    codes = [f"code {at}" for at in range(200)]
    values = np.random.default_rng(4).choice(codes, size, p=shares / shares.sum())
    assert frozen({"x": values}).skipped == {}


@pytest.mark.parametrize("size", [1000, 5000])
def test_codes_that_the_ids_show_many_loans_to_share_stay(size):
    rng, rows = np.random.default_rng(5), np.arange(size)
    vintages = [f"V{year}M{month:02}" for year in range(2015, 2024) for month in range(1, 13)]
    columns = {
        "key": rows,
        "underwriter": [f"Desk {row % 80}" for row in rows],
        "routing": rng.choice(rng.integers(10**8, 10**9, 60), size),
        "application_code": rng.integers(100, 140, size),
        "overdue_loan_num": rng.geometric(0.05, size),
        "vintage": rng.choice(vintages, size),
    }
    assert frozen(columns, id="key").skipped == {}


def test_a_panel_is_recognised_although_the_id_is_the_requests():
    columns = table(
        {"v": PERSONAL["person's name"], "w": PERSONAL["SSN without its zeros"]}, "12 months"
    )
    columns["key"] = np.arange(12 * CUSTOMERS)
    assert features_of(columns, with_id=True) == set()


def test_a_place_that_each_customer_of_a_panel_has_alone_is_skipped():
    assert features_of(table({"postal_area": words}, "12 months"), with_id=False) == set()


def test_a_few_personal_values_among_real_categories_do_not_cost_the_feature():
    strays = [f"4000 0000 0000 {at:04}" for at in range(40)]
    assert frozen({"channel": ["web", "shop"] * 1000 + strays}).skipped == {}


def test_the_reason_says_what_was_found_and_how_to_keep_it():
    made = frozen(table({"v": PERSONAL["email"]}, "12 months"), id="key")
    assert made.skipped == {
        "v": "personal data: email addresses. To keep it, list it in --features"
    }


@pytest.mark.parametrize(
    "declared", [{"features": ["v"]}, {"categorical": ["v"]}, {"special": {"v": [-1.0]}}], ids=str
)
def test_a_declared_column_is_kept(declared):
    made = frozen(table({"v": PERSONAL["Chinese mobile"]}, "12 months"), id="key", **declared)
    assert made.baseline.features[0].name == "v"
