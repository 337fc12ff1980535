"""One horizon rule for daily, monthly and quarterly outcomes."""

from collections import Counter
from datetime import UTC

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import streamdrift as sd
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.outcomes.reporting import LabelDays, MonthlyReports
from streamdrift.core.values.calendar import CalendarLength, add_months
from streamdrift.core.values.times import DAY
from tests.support.modes import Modes


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def day(when):
    return pd.Timestamp(when).value // 1_000_000 // DAY


def days(start, end, frequency="D", plus=0):
    return [day(each) + plus for each in pd.date_range(start, end, freq=frequency)]


def defaults_on(dates, each=20):
    counts = Counter(dict.fromkeys(dates, each))
    return LabelDays(counts, counts)


@given(st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2100").date()), st.integers(-30, 30))
def test_months_are_added_as_pandas_adds_them_and_a_last_day_stays_one(start, months):
    expected = pd.Timestamp(start) + pd.DateOffset(months=months)
    if pd.Timestamp(start).is_month_end:
        expected += pd.offsets.MonthEnd(0)
    assert add_months(np.array(day(start)), months) == day(expected)


@pytest.mark.parametrize(("text", "most"), [("90d", 90), ("1mo", 31), ("3mo", 92), ("24mo", 731)])
def test_a_length_knows_its_most_days(text, most):
    assert CalendarLength.parse(text).max_days == most


@pytest.mark.parametrize(
    ("frequency", "plus"), [("ME", 0), ("MS", 0), ("BME", 0), ("BMS", 0), ("MS", 14), ("MS", 24)]
)
def test_ninety_days_hold_three_monthly_reports_from_any_day(frequency, plus):
    reports = np.array(days("2023-01-01", "2025-12-31", frequency, plus))
    policy = OutcomePolicy(dated=True).fitted_to(defaults_on(reports.tolist()))
    scored = np.array(days("2023-02-01", "2025-06-30"))
    ends = policy.horizon_ends(scored * DAY + DAY // 2) // DAY
    # A report within two working days of the score closes the score's own month.
    own = np.array(
        [
            len(
                pd.bdate_range(
                    *pd.to_datetime([at, reports[reports >= at][0]], unit="D"), inclusive="left"
                )
            )
            <= 2
            for at in scored
        ]
    )
    counted = reports.searchsorted(ends, "right") - reports.searchsorted(scored, "left")
    assert set(counted - own) == {3}


@pytest.mark.parametrize("frequency", ["D", "B", "W", "SME"])
def test_more_frequent_outcomes_keep_a_horizon_in_days(frequency):
    assert MonthlyReports.detect(defaults_on(days("2023-01-01", "2023-12-31", frequency))) is None


def test_a_thin_daily_feed_is_seldom_taken_for_a_monthly_one():
    rng = np.random.default_rng(0)
    feeds = (Counter(rng.integers(19_000, 19_365, 12).tolist()) for _ in range(300))
    assert sum(bool(MonthlyReports.detect(LabelDays(each, each))) for each in feeds) <= 3


def test_a_load_of_old_defaults_on_one_day_does_not_make_a_daily_feed_monthly():
    daily = defaults_on(days("2023-02-01", "2023-06-30"), 1)
    assert (
        MonthlyReports.detect(LabelDays.join([defaults_on([day("2023-01-31")], 9000), daily]))
        is None
    )


def test_a_feed_that_turns_daily_gets_its_days_back():
    dates = days("2021-01-01", "2023-12-31", "ME") + days("2024-01-01", "2024-12-31")
    policy = OutcomePolicy(dated=True, zone=UTC).fitted_to(defaults_on(dates))
    ends = policy.horizon_ends(np.array([day("2023-04-01"), day("2024-04-20")]) * DAY) // DAY
    assert ends.tolist() == [day("2023-06-30"), day("2024-04-20") + 90]


def loans(rng, dates, size=6000):
    score = expit(rng.normal(-2.2, 0.7, size))
    at = pd.to_datetime(np.sort(rng.choice(dates, size)), unit="D")
    bad = (rng.random(size) < score).astype(int)
    return pd.DataFrame({"loan": np.arange(size), "at": at, "score": score, "bad": bad})


def outcomes(rows, dates):
    return pl.from_pandas(rows[["loan", "bad"]].assign(on=dates.dt.strftime("%F")))


def start(folder, rng, **labels):
    baseline = sd.build_baseline(loans(rng, [0]), score="score", label="bad", id="loan", time="at")
    return Modes(folder, baseline, labels={"topic": "outcomes", "time": "on", **labels})


def every_mode(modes, rows, labels, *options):
    scores = pl.from_pandas(rows.drop(columns="bad"))
    return [
        modes.monitor(scores, labels)[1],
        modes.replay(scores, labels),
        modes.compare(scores, labels, "--label-time", "on", *options),
        modes.report(*options),
    ]


@pytest.mark.parametrize(("frequency", "plus"), [("BME", 0), ("ME", 1), ("BQE", 0)])
def test_the_report_that_closes_the_month_of_scoring_is_not_the_first(
    tmp_path, rng, frequency, plus
):
    modes = start(tmp_path, rng, cohort="1mo")
    rows = loans(rng, days("2023-06-01", "2024-03-31", frequency))
    months = np.where(rows["bad"] & (frequency != "BQE"), rng.integers(1, 4, len(rows)), 3)
    reported = (rows["at"].dt.to_period("M") + months).dt.end_time + pd.Timedelta(days=plus)
    truth = rows.groupby("at")["bad"].sum().tolist()
    for mode in every_mode(modes, rows, outcomes(rows, reported), "--by", "month"):
        assert [each["bad"] for each in mode["cohorts"] if each["labelled"]][-1] == truth[-2]


def test_defaults_on_two_billing_days_that_just_miss_the_horizon_are_a_problem(tmp_path, rng):
    modes, rows = start(tmp_path, rng), loans(rng, [day("2023-03-01"), day("2023-03-15")], 3000)
    months = np.where(rows["bad"], rng.integers(1, 4, len(rows)), 5)
    dates = pd.Series(
        [at + pd.DateOffset(months=k) for at, k in zip(rows["at"], months, strict=True)]
    )
    for mode in every_mode(modes, rows, outcomes(rows, dates)):
        assert "Defaults pile up past the horizon" in " ".join(mode["problems"])


def test_a_good_label_needs_no_date_in_any_mode(tmp_path, rng):
    modes, rows = start(tmp_path, rng), loans(rng, days("2023-01-01", "2023-07-31"))
    dates = (rows["at"] + pd.to_timedelta(rng.integers(1, 88, len(rows)), "D")).where(
        rows["bad"] == 1
    )
    found = every_mode(modes, rows, outcomes(rows, dates))
    for mode in found:
        cohort = mode["cohorts"][-1]
        assert cohort["unlabelled"] == 0 and 0.08 < cohort["cohort_bad_rate"] < 0.17
    assert found[0]["cohorts"][-1]["labelled"] == found[1]["cohorts"][-1]["labelled"]


@pytest.mark.parametrize("every_label", [0, 1])
def test_labels_that_are_all_alike_are_a_fault_of_their_feed(tmp_path, rng, every_label):
    modes, rows = start(tmp_path, rng), loans(rng, [day("2023-03-01")], 1000)
    scores, labels = pl.from_pandas(rows.drop(columns="bad")), rows.assign(bad=every_label)
    del modes.settings["labels"]["time"]
    labels = pl.from_pandas(labels[["loan", "bad"]])
    for mode in (modes.monitor(scores, labels)[1], modes.compare(scores, labels)):
        assert mode["cohorts"][0]["diagnosis"]["kinds"] == ["data_fault"]


@pytest.mark.parametrize("delay", [(91, 94), (88, 95), (120, 170)])
def test_defaults_that_pile_up_past_the_horizon_are_a_problem_in_every_mode(tmp_path, rng, delay):
    modes, rows = start(tmp_path, rng), loans(rng, days("2023-03-01", "2023-03-30"))
    delays = np.where(
        rows["bad"], rng.integers(*delay, len(rows)), rng.integers(190, 220, len(rows))
    )
    labels = outcomes(rows, rows["at"] + pd.to_timedelta(delays, "D"))
    for mode in every_mode(modes, rows, labels):
        assert "Defaults pile up past the horizon" in " ".join(mode["problems"])
        assert mode["cohorts"][0]["diagnosis"]["kinds"] == ["data_fault"]


@pytest.mark.parametrize("delay", [(1, 200), (60, 110)])
def test_defaults_at_an_even_pace_are_no_pile_even_in_a_good_year(tmp_path, rng, delay):
    modes, rows = start(tmp_path, rng), loans(rng, days("2023-03-01", "2023-03-30"))
    delays = np.where(rows["bad"], rng.integers(*delay, len(rows)), 200)
    labels = outcomes(rows, rows["at"] + pd.to_timedelta(delays, "D"))
    found = modes.compare(pl.from_pandas(rows.drop(columns="bad")), labels, "--label-time", "on")
    assert (found["problems"], found["cohorts"][0]["diagnosis"]["kinds"]) == ([], ["prior"])


@pytest.mark.parametrize(("frequency", "most_days"), [("D", 7), ("ME", 45), ("QE", 106)])
def test_a_label_feed_may_be_silent_for_as_long_as_is_usual_for_it(
    tmp_path, rng, frequency, most_days
):
    modes, rows = start(tmp_path, rng), loans(rng, days("2025-01-01", "2026-12-31", frequency))
    status = modes.monitor(pl.from_pandas(rows[:10]), outcomes(rows, rows["at"]))[1]
    assert status["label_max_silence_seconds"] == most_days * 86_400


def test_undated_labels_that_come_monthly_over_three_days_may_be_silent_for_a_month(tmp_path, rng):
    modes = start(tmp_path, rng)
    del modes.settings["labels"]["time"]
    modes.monitor(pl.from_pandas(loans(rng, [day("2026-06-01")], 10)))
    for first in days("2026-07-01", "2026-12-31", "MS"):
        for sent in range(first, first + 3):
            modes.rig.send([{"loan": sent, "bad": 0}], stamp=sent * DAY, labels=True)
    assert modes.rig.settle()["label_max_silence_seconds"] == (29 + 14) * 86_400


def test_ids_that_differ_in_a_trailing_zero_are_two_loans(tmp_path, rng):
    modes = start(tmp_path, rng)
    scores = pl.DataFrame({"loan": ["1001.1", "1001.10"], "at": "2023-01-05", "score": 0.1})
    dates = ["2023-03-28", "2023-04-30"]
    labels = pl.DataFrame({"loan": ["1001.1", "1001.10"], "bad": [1, 0], "on": dates})
    for mode in (modes.monitor(scores, labels)[1], modes.replay(scores, labels)):
        assert (mode["cohorts"][0]["labelled"], mode["cohorts"][0]["bad"]) == (2, 1)
