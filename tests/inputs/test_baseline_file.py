import json

import numpy as np
import polars as pl
import pytest

from streamdrift.demo.portfolio import loans
from streamdrift.errors import InputError
from streamdrift.inputs.baseline_file import dumps, loads, read_baseline
from tests.support.build import frozen

BOOK = loans(np.random.default_rng(1), 2000).with_columns(
    y=pl.col("pd") > 0.1, 城市=pl.lit("[\n 1\n]")
)
ROLES = {"score": "pd", "label": "y", "id": "loan_id", "special": {"income": [-999.0]}}
BASELINE = frozen(BOOK, **ROLES).baseline
TEXT = dumps(BASELINE)


def test_a_baseline_comes_back_whole():
    assert loads(TEXT.encode(), "b")[0] == BASELINE


def test_the_same_rows_in_any_order_give_the_same_file():
    assert dumps(frozen(BOOK.sample(fraction=1, shuffle=True, seed=1), **ROLES).baseline) == TEXT


def test_one_row_less_gives_another_fingerprint():
    other = dumps(frozen(BOOK[1:], **ROLES).baseline)
    assert json.loads(other)["fingerprint"] != json.loads(TEXT)["fingerprint"]


def test_reformatting_the_file_keeps_it_valid():
    document = json.loads(TEXT, parse_float=lambda t: int(t[:-2]) if t.endswith(".0") else float(t))
    text = json.dumps(document, indent=4, sort_keys=True).replace("\n", "\r\n")
    assert loads(text.encode("utf-8-sig"), "b") == loads(TEXT.encode(), "b")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:5000], "cut short"),
        ("", "cut short"),
        ("[" * 100_000, "cut short"),
        ('{"a": 1}', "not a baseline"),
        ("[]", "not a baseline"),
        (TEXT.replace('"rows": 2000', '"rows": 2001'), "edited or damaged"),
        (TEXT.replace('"version": 2', '"version": 99'), "format version 99.*Upgrade"),
    ],
    ids=lambda value: value[:16],
)
def test_a_damaged_baseline_is_refused(text, message):
    with pytest.raises(InputError, match=f"^b.json .*{message}"):
        loads(text.encode(), "b.json")


def test_an_absent_baseline(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        read_baseline(tmp_path / "absent.json")
