"""The monitor, `replay`, `compare` and `report` give the same answers for the same history.

Each loan is scored once, and the generator knows whether it turns bad, so every count has a true
value that owes nothing to the product.
"""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import streamdrift as sd
from tests.support.modes import Modes

ZONE = "Asia/Shanghai"
LOANS = 9000
YEAR = pd.date_range("2023-01-01", "2023-12-31")
SHIFT_BEGINS = pd.Timestamp("2023-10-01")
COMPLETE_FROM = "2023-04-01"


def spread(rng, start_hour, hours):
    """Times on 150 days of the year, the last 30 among them."""
    days = np.append(rng.choice(YEAR[:-31], 120, replace=False), YEAR[-31:-1])
    seconds = rng.integers(start_hour * 3600, (start_hour + hours) * 3600, LOANS)
    return rng.choice(days, LOANS) + pd.to_timedelta(seconds, "s")


def on(frequency):
    return lambda rng: rng.choice(pd.date_range(YEAR[0], YEAR[-1], freq=frequency), LOANS)


SCORING = {
    "continuous": (lambda rng: spread(rng, 0, 24), {}),
    "batches across midnight": (lambda rng: spread(rng, 23, 2), {"batch_gap": "3h"}),
    "bare dates": (lambda rng: spread(rng, 0, 24).normalize(), {}),
    "first of the month": (on("MS"), {}),
    "last business day": (on("BME"), {}),
    "first of the quarter": (on("QS"), {}),
}


def book(rng, times):
    """Incomes fall in the last quarter, and the odds of default rise."""
    at = pd.Series(np.sort(times))
    late = (at >= SHIFT_BEGINS).to_numpy()
    income = rng.normal(size=LOANS) - late
    score = expit(-2 - 0.8 * income)
    return pd.DataFrame(
        {
            "loan": rng.permutation(LOANS) + 1,
            "at": at,
            "product": rng.choice(["card", "car"], LOANS, p=[0.8, 0.2]),
            "income": income.round(3),
            "channel": rng.choice(["app", "branch", None], LOANS),
            "score": score.round(4),
            "bad": (rng.random(LOANS) < expit(-2 - 0.8 * income + late)).astype(int),
        }
    )


def table(rows):
    """Scores spell their ids with leading zeros, and labels do not."""
    bare = (rows["at"] == rows["at"].dt.normalize()).all()
    at = rows["at"].dt.strftime("%F" if bare else "%FT%T")
    return pl.from_pandas(rows.assign(at=at, loan=rows["loan"].map("{:08}".format)))


def make_baseline():
    rng = np.random.default_rng(0)
    rows = table(book(rng, np.full(LOANS, YEAR[0])))
    return sd.build_baseline(rows.drop("product"), score="score", label="bad", id="loan", time="at")


BASELINE = make_baseline()


def undated(rng, rows):
    return rows[["loan", "bad"]]


def dated(offsets):
    """Bad loans default at one of the first offsets. A few good ones do at the last, too late."""

    def labels(rng, rows):
        day, too_late = rows["at"].dt.normalize(), rng.random(len(rows)) < 0.03
        choice = np.where(rows["bad"], rng.integers(0, len(offsets) - 1, len(rows)), -1)
        dates = np.choose(choice, [(day + each).to_numpy() for each in offsets], mode="wrap")
        return pd.DataFrame(
            {
                "loan": rows["loan"],
                "bad": rows["bad"] | too_late,
                "on": pd.Series(dates, rows.index).dt.strftime("%F"),
            }
        )

    return labels


DAILY = dated([*(pd.Timedelta(days=days) for days in range(2, 89, 4)), pd.Timedelta(days=130)])
MONTH_ENDS = dated([pd.offsets.MonthEnd(months) for months in (1, 2, 3, 5)])
BUSINESS_MONTH_ENDS = dated([pd.offsets.BMonthEnd(months) for months in (1, 2, 3, 5)])
QUARTER_ENDS = dated([pd.offsets.QuarterEnd(quarters) for quarters in (1, 2)])
ONLY_DEFAULTS = {"if_absent": "good", "complete_from": COMPLETE_FROM}
ON = {"time": "on"}
IN_MONTHS = {"horizon": "3mo", "cohort": "3mo"}

# How the labels are made (None if they are in the rows), and the settings that describe them.
LABELLING = {
    "in the rows": (None, {}),
    "defaults in the rows": (None, ONLY_DEFAULTS),
    "undated": (undated, {}),
    "undated defaults": (undated, ONLY_DEFAULTS),
    "dated": (DAILY, ON),
    "dated defaults": (DAILY, ON | ONLY_DEFAULTS),
    "dated, in months": (DAILY, ON | IN_MONTHS),
    "month ends": (MONTH_ENDS, ON),
    "defaults at month ends": (MONTH_ENDS, ON | ONLY_DEFAULTS),
    "business month ends, in months": (BUSINESS_MONTH_ENDS, ON | IN_MONTHS),
    "quarter ends": (QUARTER_ENDS, ON),
    "quarter ends, in months": (QUARTER_ENDS, ON | IN_MONTHS),
}
HISTORIES = [
    ("continuous", "in the rows"),
    ("continuous", "dated defaults"),
    ("batches across midnight", "undated"),
    ("batches across midnight", "dated, in months"),
    ("bare dates", "defaults in the rows"),
    ("bare dates", "month ends"),
    ("first of the month", "undated defaults"),
    ("first of the month", "dated"),
    ("first of the month", "defaults at month ends"),
    ("last business day", "business month ends, in months"),
    ("first of the quarter", "quarter ends"),
    ("first of the quarter", "quarter ends, in months"),
]


def between(rows, scope):
    start, end = (pd.Timestamp(scope[key]).tz_localize(None) for key in ("start", "end"))
    return rows[(start <= rows["at"]) & (rows["at"] < end)]


def bins(window):
    return {name: each["bins"] for name, each in window["features"].items()}


def tiers(scope):
    return {(a["feature"], a["metric"], a["kind"]): a["tier"] for a in scope["alerts"]}


def assert_true_outcomes(cohort, rows):
    assert (cohort["labelled"], cohort["bad"]) == (len(rows), rows["bad"].sum())
    assert cohort["cohort_auc"] == approx(roc_auc_score(rows["bad"], rows["score"]), abs=0.005)


@pytest.mark.parametrize(("scoring", "labelling"), HISTORIES)
def test_the_four_modes_agree_with_each_other_and_with_the_truth(tmp_path, scoring, labelling):
    rng = np.random.default_rng(HISTORIES.index((scoring, labelling)) + 1)
    (times, settings), (make_labels, terms) = SCORING[scoring], LABELLING[labelling]
    rows = book(rng, times(rng))
    cards = rows[rows["product"] == "card"]
    labels = pl.from_pandas((make_labels or undated)(rng, cards))
    scores = table(rows.drop(columns="bad") if make_labels else rows)
    if "if_absent" in terms:
        labels = labels.filter(bad=1)
        scores = scores if make_labels else scores.with_columns(pl.col("bad").replace(0, None))
    label_file = labels if make_labels else None

    modes = Modes(
        tmp_path,
        BASELINE,
        windows=["1d", "30d"],
        history="24mo",
        timezone=ZONE,
        where={"product": "card"},
        labels={"topic": "outcomes", **terms},
        **settings,
    )
    counted, joined = modes.monitor(scores, labels)
    replayed, reported = modes.replay(scores, label_file), modes.report()
    flags = {"time": "--label-time", "horizon": "--horizon", "if_absent": "--if-absent"}
    options = [part for key in flags if key in terms for part in (flags[key], terms[key])]
    compared = modes.compare(scores.filter(product="card"), label_file, "--by", "month", *options)

    # The rolling windows and the rolling cohort.
    for mode in (counted, replayed):
        assert (mode["events_total"], mode["filtered_total"]) == (len(cards), LOANS - len(cards))
    for live, played in zip(counted["windows"], replayed["windows"], strict=True):
        assert (live["start"], bins(live)) == (played["start"], bins(played))
        assert live["window_events"] == (cards["at"] >= live["start"][:19]).sum()
    assert tiers(counted["windows"][-1])["income", "psi", "covariate"] == "critical"
    assert tiers(replayed["windows"][-1])["income", "psi", "covariate"] == "critical"
    (live,), (played,) = joined["cohorts"], replayed["cohorts"]
    assert (live["start"], live["end"]) == (played["start"], played["end"])
    assert live["diagnosis"]["kinds"] == played["diagnosis"]["kinds"]
    for cohort in (live, played):
        assert_true_outcomes(cohort, between(cards, live))
    if "cohort" in terms and scoring in ("last business day", "first of the quarter"):
        assert between(cards, live)["at"].nunique() == (1 if "quarter" in scoring else 3)

    # The calendar months.
    for stored, filed in zip(reported["windows"], compared["windows"], strict=True):
        assert (bins(stored), tiers(stored)) == (bins(filed), tiers(filed))
        assert stored["window_events"] == len(month := between(cards, stored))
        assert stored["features"]["income"]["mean"] == approx(month["income"].mean())
    filed = {each["cohort"]: each for each in compared["cohorts"]}
    assert [each["cohort"] for each in reported["cohorts"] if each["labelled"]] == [
        name for name in filed if "if_absent" not in terms or name >= COMPLETE_FROM[:7]
    ]
    for stored in (each for each in reported["cohorts"] if each["labelled"]):
        assert_true_outcomes(stored, between(cards, stored))
        assert_true_outcomes(filed[stored["cohort"]], between(cards, stored))
        assert tiers(stored) == tiers(filed[stored["cohort"]])
        assert stored["diagnosis"]["kinds"] == filed[stored["cohort"]]["diagnosis"]["kinds"]
