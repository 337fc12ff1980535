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
    assert set(reports.searchsorted(ends, "right") - reports.searchsorted(scored, "right")) == {3}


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


@pytest.mark.parametrize("delay", [(91, 94), (88, 95), (120, 170)])
def test_defaults_that_pile_up_past_the_horizon_are_a_problem_in_every_mode(tmp_path, rng, delay):
    modes, rows = start(tmp_path, rng), loans(rng, days("2023-03-01", "2023-03-30"))
    delays = np.where(
        rows["bad"], rng.integers(*delay, len(rows)), rng.integers(190, 220, len(rows))
    )
    labels = outcomes(rows, rows["at"] + pd.to_timedelta(delays, "D"))
    scores = pl.from_pandas(rows.drop(columns="bad"))
    found = [
        modes.monitor(scores, labels)[1],
        modes.replay(scores, labels),
        modes.compare(scores, labels, "--label-time", "on"),
        modes.report(),
    ]
    for mode in found:
        assert "Defaults pile up past the horizon" in " ".join(mode["problems"])
        assert mode["cohorts"][0]["diagnosis"]["kinds"] == ["data_fault"]


def test_defaults_at_an_even_pace_are_no_pile_even_in_a_good_year(tmp_path, rng):
    modes, rows = start(tmp_path, rng), loans(rng, days("2023-03-01", "2023-03-30"))
    labels = outcomes(rows, rows["at"] + pd.to_timedelta(rng.integers(1, 200, len(rows)), "D"))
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
