import numpy as np
import pytest
from pytest import approx
from scipy import stats

from streamdrift.core.schema.baseline import Categorical, Numeric
from streamdrift.errors import InputError
from tests.support.build import frozen

RNG = np.random.default_rng(5)
SCORE = RNG.random(2000).round(2)
BOOK = {
    "score": SCORE,
    "default": (RNG.random(2000) < SCORE / 3).astype(int),
    "loan": [f"L{at % 500}" for at in range(2000)],
    "Home Owner": RNG.choice(["RENT", "OWN"], 2000),
    "grade": RNG.integers(1, 6, 2000),
}


def kind_of(values, name="x", **options):
    made = frozen({name: values, "kept": ["a"] * len(values)}, **options)
    return made.skipped.get(name) or type(made.baseline.features[0])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.5", "2", None, "NA"] * 10, Numeric),
        (["1", "2", "oops"] + ["3"] * 9, Numeric),
        ([f"{at * 1.5}" for at in range(60)] + ["refused"] * 30, Numeric),
        (["10%", "20%"] * 10, Numeric),
        (["0", "1", "2", "C", "X"] * 10, Categorical),
        ([True, False] * 10, Categorical),
        (["A", "B", "1"] * 10, Categorical),
        ([None, "", "NA"], "empty"),
        (list(range(1, 101))[::-1], "row numbers or ids"),
        ([f"L{at}" for at in range(100)], "free text or ids"),
        ([f"c{at % 1001}" for at in range(5000)], "free text or ids"),
        (["2018-05-01", "2018-06-01 10:00:00"] * 10, "dates"),
        (["Dec-2011", "1/2/2018", "2018年5月1日", "01MAR2019"] * 10, "dates"),
        (["2026Q1", "2026-Q2"] * 10, "dates"),
        (["01-JAN-26 11.00.00.000000 AM", "02-FEB-26 01.30.00.000000 PM"] * 10, "dates"),
        (["2026-01-01 11:00:00.000 +0800", "2026-01-02 11:00:00.000 +0800"] * 10, "dates"),
        ([20180501, 20180601] * 10, "dates"),
    ],
)
def test_the_kind_of_a_column_is_guessed(values, expected):
    assert kind_of(values) == expected


def test_a_column_named_as_an_id_with_distinct_integers_is_skipped():
    values = [at * at for at in range(50)]
    assert (kind_of(values, "member_id"), kind_of(values, "paid")) == (
        "row numbers or ids",
        Numeric,
    )


def test_a_declared_kind_wins():
    assert kind_of([1, 2] * 10, categorical=["x"]) == Categorical
    assert kind_of(list(range(100)), features=["x"]) == Numeric
    assert kind_of([f"L{at}" for at in range(100)], features=["x"]) == Categorical


def test_roles_and_choices_decide_the_features():
    made = frozen(BOOK, score="SCORE", label="default", id="loan", features=["home_owner"])
    assert [each.name for each in made.baseline.features] == ["score", "Home Owner"]
    assert made.skipped == {"grade": "not in --features"}
    assert (made.baseline.rows, made.baseline.loans) == (2000, 500)
    assert made.baseline.bad_loans == len(set(np.array(BOOK["loan"])[BOOK["default"] == 1]))


def test_good_and_bad_rows_are_counted_by_cell_and_unlabelled_rows_in_neither():
    made = frozen(
        {"c": list("aaabb"), "y": ["1", "0", None, "1.0", "1"]}, label="y", categorical=["c"]
    )
    (feature,) = made.baseline.features
    assert [each.counts[:2] for each in (feature.rows, feature.good, feature.bad)] == [
        (3, 2),
        (1, 0),
        (1, 2),
    ]


def test_the_scores_direction_comes_from_the_labels_unless_declared():
    bad = BOOK["default"] == 1
    auc = stats.mannwhitneyu(SCORE[bad], SCORE[~bad]).statistic / bad.sum() / (~bad).sum()
    roles = {"score": "score", "label": "default"}
    assert frozen(BOOK, **roles).score_auc == approx(auc)
    assert frozen(BOOK, **roles).baseline.higher_is == "bad"
    assert frozen(BOOK, **roles, bad=["0"]).baseline.higher_is == "good"
    assert frozen(BOOK, **roles, higher_is="good").baseline.higher_is == "good"
    assert frozen(BOOK, score="score").baseline.higher_is is None


def test_a_score_that_separates_perfectly_has_auc_one():
    columns = {"s": [0.01] * 90 + [0.05] * 10, "y": [0] * 90 + [1] * 10}
    assert frozen(columns, score="s", label="y").score_auc == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "scor"}, "no column 'scor'. Did you mean 'score'"),
        ({"score": "Home Owner"}, "holds no ordinary number"),
        ({"score": "score", "label": "score"}, "both --score and --label"),
        ({"features": ["grade"], "exclude": ["grade"]}, "both --features and --exclude"),
        ({"score": "score", "categorical": ["score"]}, "must be numeric"),
        ({"label": "grade"}, "say which values are defaults with --bad. It holds '1', '2'"),
        ({"label": "grade", "bad": ["5", "9"]}, "no row with the bad value '9'"),
        ({"label": "default", "bad": ["0", "1"]}, "no good row"),
        ({"bad": ["1"]}, "--bad needs --label"),
        ({"special": {"Home Owner": [1.0]}}, "is categorical"),
        ({"bins": 1}, "from 2 to 100"),
        ({"exclude": list(BOOK)}, "No column can be monitored"),
    ],
)
def test_options_that_cannot_be_followed_are_explained(options, message):
    with pytest.raises(InputError, match=message):
        frozen(BOOK, **options)


def test_an_absurd_value_must_be_declared_special():
    columns = {"x": [1.0, 2.0, 1e300]}
    with pytest.raises(InputError, match="declare it with --special"):
        frozen(columns)
    assert frozen(columns, special={None: [1e300]}).baseline.features[0].maximum == 2
