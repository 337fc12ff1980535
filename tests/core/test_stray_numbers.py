"""A card or phone number in a numeric feature leaves no trace in the baseline."""

import numpy as np
import pytest

from tests.support.build import frozen

CARD, PHONE = 4111111111111111, 13812345678
INCOMES = np.random.default_rng(1).lognormal(10, 0.5, 1000).round().tolist()
COLUMNS = {
    "amounts": INCOMES,
    "few rows": INCOMES[:30],
    "flag": [0, 1] * 500,
    "mostly zero": [0] * 995 + INCOMES[:5],
}


@pytest.mark.parametrize("strays", [[CARD], [PHONE], [-CARD], [PHONE, CARD, CARD + 8]], ids=str)
@pytest.mark.parametrize("column", COLUMNS)
def test_the_baseline_is_that_of_any_other_invalid_value(column, strays):
    values = COLUMNS[column]
    made = frozen({"x": np.array(values + strays, float)})
    assert (
        made.baseline
        == frozen({"x": np.array(values + [np.inf] * len(strays))}, features=["x"]).baseline
    )
    [note] = made.notes
    assert f"In {len(strays)} of its rows, 'x'" in note
    assert str(abs(strays[0])) not in note


def test_one_loans_number_is_kept_out_of_a_panels_score_and_its_bands():
    def baseline(stray):
        loans = np.repeat(np.arange(1001), 12)
        columns = {"id": loans, "s": np.array([*INCOMES, stray])[loans], "bad": loans % 5 == 0}
        return frozen(columns, id="id", score="s", label="bad").baseline

    assert baseline(CARD) == baseline(np.inf)


@pytest.mark.parametrize(
    "values",
    [
        [*INCOMES, 9_999_999_999],
        [*INCOMES, 5_000_000_000],
        [*INCOMES, 987_654_321],
        [*INCOMES, *[PHONE] * 10],
        [0] * 998 + [2_123_456_789, 3_123_456_789],
        np.random.default_rng(2).lognormal(14, 4, 20_000).round().tolist(),
    ],
    ids=["code", "round", "short", "common", "rare amounts", "heavy tail"],
)
def test_other_extreme_values_stay(values):
    made = frozen({"x": np.array(values, float)}, features=["x"])
    assert (made.baseline.features[0].maximum, made.notes) == (max(values), [])


def test_a_declared_special_value_stays():
    made = frozen({"x": np.array([*INCOMES, PHONE])}, special={"x": [float(PHONE)]})
    assert made.baseline.features[0].bins[f"special {PHONE}"] == 1
    assert made.notes == []
