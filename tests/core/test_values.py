import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamdrift.core.values.parsing import INVALID_CATEGORY, category, number, numbers
from streamdrift.inputs.files.cells import column

spellings = st.text("0123456789.,-+eE% _nNaAifINF", max_size=7) | st.floats().map(repr)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | spellings | st.text(max_size=5)


def meaning(value):
    return "missing" if math.isnan(value) else "invalid" if math.isinf(value) else value


@pytest.mark.parametrize("value", [None, "", "  ", "NA", "NaN", "null", "#N/A", math.nan])
def test_blanks_are_missing_for_both_kinds(value):
    assert math.isnan(number(value))
    assert category(value) is None


@pytest.mark.parametrize(
    ("value", "expected"),
    [("12.5", 12.5), (" 7 ", 7), (3, 3), ("1e3", 1000), ("11.22%", 0.1122), ("-5 %", -0.05)],
)
def test_numbers_may_be_text(value, expected):
    assert number(value) == expected


@pytest.mark.parametrize(
    "value", [math.inf, "-Infinity", "many", "%", "1,234", [1], {"a": 1}, True, 10**400, "1e999"]
)
def test_anything_else_is_an_invalid_number(value):
    assert math.isinf(number(value))


@pytest.mark.parametrize(
    "same", [(1, 1.0, "1", "1.0", " 1 "), (True, "True", "TRUE"), (0.5, "0.50"), (-0.0, 0, "-0")]
)
def test_spellings_of_one_category(same):
    assert len(set(map(category, same))) == 1


def test_categories_that_a_model_would_tell_apart_stay_apart():
    values = ["RENT", "rent", "NONE", "007", 7, True, 1, "1E5", 100000, "9" * 20, "9" * 19 + "8"]
    assert len(set(map(category, values)) - {None}) == len(values)


@pytest.mark.parametrize("value", [[], {}, math.inf, "caf\ufffd", "\ud83d"])
def test_structures_and_damaged_text_are_invalid_categories(value):
    assert category(value) == INVALID_CATEGORY


@given(scalars)
def test_naming_a_value_does_not_change_its_meaning(value):
    assert category(category(value)) == category(value)
    assert meaning(number(category(value))) == meaning(number(value))


@given(st.lists(st.none() | st.floats() | spellings))
def test_a_column_of_message_fields_follows_the_rule(values):
    assert list(map(meaning, numbers(values))) == [meaning(number(each)) for each in values]


@given(st.lists(st.none() | spellings, min_size=1, max_size=40))
def test_a_column_of_file_cells_follows_the_rule(cells):
    read = column(
        "x", lambda: [pl.Series(part, dtype=pl.String) for part in (cells[:3], cells[3:])]
    )
    assert list(map(meaning, read.numbers)) == [meaning(number(cell)) for cell in cells]
    levels = read.levels()
    assert np.array(levels.names, object)[levels.codes].tolist() == list(map(category, cells))
