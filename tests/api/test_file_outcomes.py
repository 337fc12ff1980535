from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn import metrics

import streamdrift as sd
from benchmarks.diagnosis import SLOPES, book
from streamdrift.core.times import DAY
from tests.support import oracle


def loans(seed, size=20_000, **drift):
    rows = pl.DataFrame(book(np.random.default_rng(seed), size, **drift))
    return rows.with_columns(pl.col("bad").cast(int), loan=pl.format("L{}", pl.int_range(size)))


BASE = sd.build_baseline(loans(0), score="score", label="bad", id="loan")
ROWS = loans(1)


def cohort(rows=None, base=BASE, **options):
    result = sd.compare(base, ROWS.drop("bad") if rows is None else rows, **options)
    return result.cohorts.row(0, named=True) | {"problems": " ".join(result.problems)}


def test_figures_match_scikit_learn_from_a_column_or_a_file_in_any_order(tmp_path):
    labels = ROWS.select(Loan="loan", BAD="bad").sample(fraction=1, shuffle=True, seed=1)
    labels.write_csv(tmp_path / "labels.csv", separator=";")
    found = cohort(ROWS)
    assert cohort(labels=tmp_path / "labels.csv") == found
    assert found["cohort_auc"] == approx(
        metrics.roc_auc_score(ROWS["bad"], ROWS["score"]), abs=2e-4
    )
    assert found["cohort_brier"] == approx(metrics.brier_score_loss(ROWS["bad"], ROWS["score"]))
    assert (found["bad"], found["diagnosis"], found["problems"]) == (ROWS["bad"].sum(), None, "")


def test_rows_without_labels_have_no_cohort():
    for rows in (ROWS.drop("bad"), ROWS.with_columns(bad=None)):
        result = sd.compare(BASE, rows)
        assert (result.cohorts.height, result.bands.height, result.problems) == (0, 0, ())


def test_a_finding_sets_the_tier_and_the_verdict():
    result = sd.compare(BASE, loans(2, slopes=[0.5 * each for each in SLOPES]))
    assert result.tier == result.windows["tier"][0] == "critical"
    assert "concept" in result.cohorts["diagnosis"][0]
    assert "Critical: the outcomes show concept drift" in repr(result)
    assert set(result.alerts["window"]) == {"all rows"} and set(result.features["tier"]) == {None}


def test_repayments_that_are_not_known_yet_raise_no_alert():
    early = ROWS.filter((pl.col("bad") == 1) | (pl.int_range(pl.len()) % 3 == 0))
    found = cohort(labels=early)
    assert found["cohort_bad_rate"] > 2.5 * found["cohort_expected_bad_rate"]
    assert (found["tier"], found["diagnosis"]) == (None, "undetermined")
    assert "The bad rate is not judged" in found["evidence"]


def test_a_rise_that_missing_outcomes_cannot_explain_is_found():
    worse = ROWS.with_columns(
        bad=np.random.default_rng(3).random(20_000) < 3 * ROWS["score"].to_numpy()
    )
    assert "prior" in cohort(labels=worse.sample(fraction=0.8, seed=1))["diagnosis"]


def test_a_list_of_defaults_needs_saying_so():
    defaults = ROWS.filter(bad=1)
    found = cohort(labels=defaults)
    assert (found["tier"], found["cohort_auc"]) == (None, None)
    assert "--if-absent good" in found["problems"]
    assert cohort(labels=defaults, if_absent="good") == cohort(ROWS)


def test_odd_labels_are_counted_by_reason_and_the_last_of_two_wins():
    labels = [
        ("L0", "1"),
        ("L0", "0"),
        ("L1", "1"),
        ("L2", "late"),
        ("L3", ""),
        (None, "1"),
        ("X", "1"),
    ]
    found = cohort(labels=pl.DataFrame(labels, ["loan", "bad"], orient="row"))
    assert (found["labelled"], found["bad"], found["unlabelled"]) == (2, 1, 19_998)
    for told in ("both a good and a bad", "has no id", "('late')", "match no row"):
        assert told in found["problems"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ROWS.with_columns(loan=pl.lit("other"))[:1]}, "spell ids alike"),
        ({"labels": ROWS.rename({"bad": "bads"})}, "Did you mean 'bads'"),
        ({"labels": ROWS.with_columns(bad=pl.lit("yes"))}, r"no usable label.*'yes'"),
        ({"labels": ROWS.with_columns(pl.col("loan").str.head(3))}, "--label-time"),
        ({"label_time": "on"}, "--label-time needs --labels"),
        ({"horizon": 30}, "need --label-time"),
        ({"horizon": "3 months"}, "not a number of days"),
        ({"label": "defaulted"}, "no column 'defaulted'"),
        ({"bad": "0"}, "part of this baseline"),
    ],
)
def test_a_mistake_is_refused(options, message):
    with pytest.raises(sd.InputError, match=message):
        cohort(**options)


def test_a_baseline_without_labels_still_gives_the_cohorts_own_figures():
    base = sd.build_baseline(loans(0).drop("bad"), score="score", id="loan")
    worded = ROWS.with_columns(status=pl.col("bad").replace_strict({0: "paid", 1: "written off"}))
    found = cohort(worded, base, label="status", bad="written off")
    assert (found["cohort_auc"], found["cohort_expected_auc"]) == (
        approx(cohort(ROWS)["cohort_auc"], abs=2e-4),
        None,
    )


def test_goods_at_one_percent_and_bads_at_five_have_an_auc_of_one():
    rows = pl.DataFrame({"pd": [0.01] * 90 + [0.05] * 10, "y": [0] * 90 + [1] * 10})
    assert cohort(rows, sd.build_baseline(rows, score="pd", label="y"))["cohort_auc"] == 1


@pytest.mark.parametrize("if_absent", [None, "good"])
def test_dated_outcomes_give_the_brute_force_join_for_mature_days(rng, if_absent):
    def some(size, days):
        return [f"L{n}" for n in rng.integers(0, 300, size)], rng.integers(0, days, size).tolist()

    first = 20_000
    (scored, on), (told, dated) = some(3000, 60), some(900, 70)
    bad = (rng.random(900) < 0.2).tolist()
    rows = ROWS[:3000].with_columns(loan=pl.Series(scored), at=(first + np.array(on)) * DAY + 5000)
    days = [f"{date(1970, 1, 1) + timedelta(first + day):%d/%m/%Y}" for day in dated]
    labels = pl.DataFrame({"loan": told, "on": days, "bad": np.array(bad) * 1})
    options = {"label_time": "on", "horizon": "20d", "grace": 5, "if_absent": if_absent}
    result = sd.compare(BASE, rows, by="day", time="at", labels=labels, **options)

    ends = [(first + day + 1) * DAY - 1 for day in dated]
    expected = oracle.fates_by_day(
        zip(scored, rows["at"], strict=True),
        list(zip(told, ends, bad, strict=True)),
        20 * DAY,
        if_absent and 0,
    )
    found = result.cohorts.select(
        pl.col("labelled") - pl.col("bad"), "bad", "unlabelled", "in_default"
    )
    assert list(map(list, found.rows())) == [expected[first + day] for day in range(70 - 25)]
    assert "they take 25 days to mature" in result.problems[-1]
