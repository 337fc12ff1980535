"""The label join in a running monitor, on a calendar that the test moves."""

import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from streamdrift.core.values.times import DAY, HOUR, MINUTE, date_of
from streamdrift.monitor import label_join
from streamdrift.store import chunks
from streamdrift.store.database import StoreError
from streamdrift.store.labels import LabelStore
from streamdrift.store.tables import label_chunks, prediction_chunks
from tests.support import oracle
from tests.support.build import reference
from tests.support.rig import NOW, Rig, stored_outcome_codes, stored_rows

TODAY = NOW // DAY
LABELS = {"topic": "outcomes", "horizon": "10d", "grace": "4d", "cohort": "5d"}
DATED = {"time": "on"}
DEFAULTS_ONLY = {"if_absent": "good", "complete_from": "2020-01-01"}


def baseline(seed=0, **options):
    rng = np.random.default_rng(seed)
    pd = rng.uniform(0, 0.08, 20_000)
    columns = {"pd": pd, "y": (rng.random(pd.size) < pd) * 1, "loan": np.arange(pd.size)}
    columns["at"] = [""] * pd.size
    return reference(columns, score="pd", label="y", id="loan", time="at", **options)


BASE = baseline()


def start(folder, labels=None, **how):
    return Rig(folder, BASE, windows=["30d"], labels=LABELS | (labels or {}), **how)


def score(rig, loans, days_ago=0):
    rig.send({"loan": loan, "pd": 0.04, "at": rig.now - days_ago * DAY} for loan in loans)


def label(rig, loans, y, days_ago=0):
    on = rig.now - days_ago * DAY
    rig.send(({"loan": loan, "y": y, "on": on} for loan in loans), labels=True)


def wait(rig, days):
    """Let days pass, with a label at the end to show that the feed is alive."""
    rig.settle()
    rig.now += days * DAY
    label(rig, ["alive"], 0)
    rig.settle()


def outcome_codes(rig):
    cohort = rig.model_loop.report.cohort
    return cohort and cohort.outcomes.outcome_codes.tolist()


loans = st.integers(1, 5)
moments = st.builds(lambda days, ms: NOW - days * DAY + ms, st.integers(10, 30), st.integers(0, 1))


@settings(max_examples=30)
@given(
    predictions=st.lists(st.tuples(loans | st.none(), moments), min_size=1, max_size=15),
    labels=st.lists(st.tuples(loans, moments, st.booleans()), max_size=15),
    dated=st.booleans(),
    defaults_only=st.booleans(),
    data=st.data(),
)
def test_any_order_partitioning_and_restarts_give_the_brute_force_join(
    predictions, labels, dated, defaults_only, data
):
    labels = [*labels, (9, NOW, False)]
    messages = [({"loan": loan, "at": at}, NOW, False) for loan, at in predictions] + [
        ({"loan": f" {loan}.0", "on": on, "y": int(bad)}, NOW - 99 + order, True)
        for order, (loan, on, bad) in enumerate(labels)
    ]
    extra = (DATED if dated else {}) | (DEFAULTS_ONLY if defaults_only else {})
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(label_join, "MAX_SHARD_LABELS", data.draw(st.sampled_from([3, 99])))
        patch.setattr(label_join, "MAX_DAYS_AT_ONCE", 4)
        patch.setattr(chunks, "MIN_CHUNK_ROWS", 2)
        patch.setattr(chunks, "MAX_RANGE_ROWS", 4)
        rig = start(Path(folder), extra, partitions=2, poll_size=3)
        with closing(rig.database):
            for message, stamp, is_label in data.draw(st.permutations(messages)):
                rig.send([message], data.draw(st.integers(0, 1)), stamp, is_label)
                actions = [int, int, rig.step, rig.tick, rig.restart, rig.settle]
                actions[data.draw(st.integers(0, 5))]()
            assert rig.settle()["errors_total"] == 0
            found = {day: each for (_, day), each in stored_outcome_codes(rig.database).items()}
    expected = oracle.outcome_codes_by_day(
        predictions, labels, dated * 10 * DAY, 0 if defaults_only else None
    )
    assert found == {day: each for day, each in expected.items() if day < TODAY - 14}


class Lender:
    """500 loans a day, of which 4% default. That is told in 1 to 5 days, repayment in 8 to 13."""

    def __init__(self, days, defaults_only=False):
        rng, size = np.random.default_rng(4), days * 500
        self.at = NOW - days * DAY + np.arange(size) * DAY // 500
        self.pd = rng.uniform(0, 0.08, size)
        self.bad = rng.random(size) < self.pd
        delay = np.where(self.bad, rng.uniform(1, 5, size), rng.uniform(8, 13, size))
        self.known = self.at + (delay * DAY).astype(int)
        self.unsent = self.bad.copy() if defaults_only else np.ones(size, bool)

    def score(self, rig, since, until):
        due = np.flatnonzero((since <= self.at) & (self.at < until)).tolist()
        rig.send({"loan": i, "pd": self.pd[i], "at": int(self.at[i])} for i in due)

    def tell(self, rig, until):
        due = np.flatnonzero(self.unsent & (self.known <= until))
        self.unsent[due] = False
        for i in due[np.argsort(self.known[due])].tolist():
            rig.send([{"loan": i, "y": int(self.bad[i]), "on": int(self.known[i])}], labels=True)

    def judge(self, rig):
        """Whatever the monitor shows is the truth about those days. Returns how many days old."""
        report = rig.model_loop.report
        if not (cohort := report.cohort):
            return None
        truth = self.bad[(cohort.start_ms <= self.at) & (self.at < cohort.end_ms)]
        assert cohort.overall["cohort_bad_rate"] == approx(truth.mean(), rel=0.03)
        assert truth.mean() == approx(0.04, abs=3 * (0.04 / truth.size) ** 0.5)
        assert not [alert for alert in report.alerts if alert.window == "cohort"]
        return (rig.now - cohort.end_ms) // DAY


FEEDS = [{}, DEFAULTS_ONLY, DATED | DEFAULTS_ONLY]


@pytest.mark.parametrize("feed", FEEDS)
def test_the_bad_rate_is_true_before_during_and_after_a_label_outage(tmp_path, feed):
    rig, lender = start(tmp_path, feed), Lender(46, "if_absent" in feed)
    rig.now -= 46 * DAY
    ages, silent = [], []
    for day in range(2, 48, 2):
        rig.now += 2 * DAY
        lender.score(rig, NOW + (day - 48) * DAY, NOW + (day - 46) * DAY)
        if day == 42:  # the backlog takes a while to send
            for known in range(rig.now - 18 * DAY, rig.now, DAY):
                lender.tell(rig, known)
                rig.tick()
                lender.judge(rig)
        if not 24 < day < 42:
            lender.tell(rig, rig.now)
        rig.settle()
        ages.append(lender.judge(rig))
        overdue = rig.status["label_silence_seconds"] > rig.status["label_max_silence_seconds"]
        assert overdue == (
            "No label has been sent on outcomes" in str(rig.model_loop.report.findings)
        )
        silent += [day] * overdue
    assert ages == [None] * 7 + [14] * 5 + list(range(16, 32, 2)) + [14] * 3
    assert silent == [32, 34, 36, 38, 40]


@pytest.mark.parametrize("feed", FEEDS)
@pytest.mark.parametrize("first", ["predictions", "labels"])
def test_the_bad_rate_is_true_throughout_a_backfill(tmp_path, feed, first):
    rig, lender = start(tmp_path, feed), Lender(40, "if_absent" in feed)
    sends = [lambda day: lender.score(rig, day - DAY, day), lambda day: lender.tell(rig, day)]
    for send in sends if first == "predictions" else sends[::-1]:
        assert lender.judge(rig) is None
        for day in range(NOW - 39 * DAY, NOW + 1, DAY):
            send(day)
            rig.tick()
            lender.judge(rig)
        rig.settle()
    assert lender.judge(rig) == 14
    report = rig.model_loop.report
    assert [(NOW - each.end_ms) // DAY for each in report.earlier_cohorts] == [39, 34, 29, 24, 19]
    assert report.labels.unmatched == 0


@pytest.mark.parametrize("feed", [{}, DATED | DEFAULTS_ONLY])
def test_a_backfill_that_stalls_is_judged_only_as_far_as_it_got(tmp_path, feed):
    rig, lender = start(tmp_path, feed), Lender(40, "if_absent" in feed)
    lender.score(rig, 0, NOW)
    lender.tell(rig, NOW - 15 * DAY)
    rig.settle()
    assert 27 <= lender.judge(rig) <= 29


def test_a_lasting_fall_in_coverage_is_judged_after_one_more_grace(tmp_path):
    rig = start(tmp_path)
    score(rig, range(100), days_ago=16)
    score(rig, range(100, 200), days_ago=15)
    label(rig, range(150), 0)
    rig.settle()
    assert (outcome_codes(rig), rig.model_loop.report.labels.held_days) == ([100, 0, 0, 0], 1)
    wait(rig, 4)
    assert outcome_codes(rig) == [150, 0, 50, 0]


def test_a_topic_that_never_pauses_is_joined_within_an_hour(tmp_path):
    rig = start(tmp_path)
    score(rig, ["a"], days_ago=15)
    rig.drain()
    for minute in range(65):
        label(rig, ["a"], 1)
        rig.tick(MINUTE)
        assert minute > 58 or not outcome_codes(rig)
    for _ in range(20):
        label(rig, ["a"], 1)
        rig.tick()
    assert outcome_codes(rig) == [0, 1, 0, 0]


def test_corrections_and_late_predictions_count_until_the_day_is_final(tmp_path):
    rig = start(tmp_path)
    score(rig, "ab", days_ago=15)
    label(rig, "abc", 1)
    rig.settle()
    assert (outcome_codes(rig), rig.model_loop.report.labels.unmatched) == ([0, 2, 0, 0], 1)
    label(rig, "a", 0)
    score(rig, "c", days_ago=15)
    rig.settle()
    assert (outcome_codes(rig), rig.model_loop.report.labels.unmatched) == ([1, 2, 0, 0], 0)

    wait(rig, 6)
    assert stored_rows(rig.database, prediction_chunks) == 0
    score(rig, "d", days_ago=21)
    label(rig, "bd", 0)
    rig.settle()
    assert (outcome_codes(rig), stored_rows(rig.database, prediction_chunks)) == ([1, 2, 0, 0], 0)


def test_pruning_keeps_a_loan_in_default_for_every_later_baseline(tmp_path):
    rig = start(tmp_path, DATED | DEFAULTS_ONLY)
    label(rig, ["defaulted", "cured"], 1, days_ago=2)
    label(rig, ["cured", *range(100)], 0, days_ago=1)
    wait(rig, 60)
    assert stored_rows(rig.database, label_chunks) == 4
    rig.restart(baseline(seed=1))
    score(rig, ["defaulted", "cured"])
    wait(rig, 15)
    assert outcome_codes(rig) == [1, 0, 0, 1]


def test_labels_wait_for_backfilled_predictions_but_pruned_ones_never_read_as_good(tmp_path):
    rig = start(tmp_path, DEFAULTS_ONLY)
    rig.send([{"loan": loan, "y": 1} for loan in "ab"], stamp=NOW - 300 * DAY, labels=True)
    wait(rig, 30)
    score(rig, "a", days_ago=340)
    wait(rig, 10)
    rig.now += HOUR
    rig.settle()
    assert stored_rows(rig.database, label_chunks) == 2
    score(rig, "b", days_ago=349)
    rig.settle()
    assert list(stored_outcome_codes(rig.database).values()) == [[0, 1, 0, 0]]


@pytest.mark.parametrize("successor", [{}, {"bad": ["0"]}])
def test_a_retired_baseline_gets_its_labels_in_its_own_meaning(tmp_path, successor):
    rig = start(tmp_path)
    score(rig, "abc")
    rig.settle()
    rig.restart(baseline(seed=1, **successor))
    label(rig, "a", 1)
    label(rig, "bc", 0)
    wait(rig, 15)
    new = [1, 2, 0, 0] if successor else [2, 1, 0, 0]
    assert stored_outcome_codes(rig.database) == {(1, TODAY): [2, 1, 0, 0], (2, TODAY): new}
    wait(rig, 6)
    rig.restart()
    assert (len(rig.model_loop.label_loops), outcome_codes(rig)) == (1, new)


def test_switching_labels_on_keeps_the_counts_and_judges_what_comes_after(tmp_path):
    rig = Rig(tmp_path, BASE, windows=["30d"])
    score(rig, "ab")
    rig.drain()
    assert stored_rows(rig.database, prediction_chunks) == 0
    rig.restart(labels=LABELS)
    score(rig, "c")
    label(rig, "ac", 1)
    wait(rig, 15)
    assert (rig.events(), outcome_codes(rig)) == ({"30d": 3}, [0, 1, 0, 0])


def test_edited_settings_apply_to_every_open_day(tmp_path):
    rig = start(tmp_path, DATED | DEFAULTS_ONLY)
    score(rig, "a", days_ago=20)
    score(rig, "b", days_ago=17)
    label(rig, "ab", 1, days_ago=8)
    wait(rig, 0)
    assert outcome_codes(rig) == [1, 1, 0, 0]
    for edit, expected in [
        ({"cohort": "1d"}, [0, 1, 0, 0]),
        ({"grace": "8d"}, [1, 0, 0, 0]),
        ({"horizon": "12d"}, [0, 2, 0, 0]),
        ({"horizon": "30d"}, None),
    ]:
        rig.restart(labels=LABELS | DATED | DEFAULTS_ONLY | edit)
        rig.settle()
        assert outcome_codes(rig) == expected


def test_a_misnamed_field_is_told_and_loses_nothing_once_mended(tmp_path):
    rig = start(tmp_path)
    score(rig, ["SECRET"], days_ago=15)
    rig.send([{"Loan": "SECRET", "y": 1}, b"{", {"Loan": "b", "y": "SECRET"}], labels=True)
    status = rig.settle()
    assert status["problems"] == [
        "Labels lack the field 'loan' (nearest: 'Loan'). Set `labels.id`."
    ]
    assert (status["rejected_total"]["label_no_id"], outcome_codes(rig)) == (2, None)
    rig.restart(labels=LABELS | {"id": "Loan"})
    status = rig.settle()
    rejected = {reason: count for reason, count in status["rejected_total"].items() if count}
    assert (rejected, outcome_codes(rig)) == (
        {"label_unreadable": 1, "label_unknown_value": 1},
        [0, 1, 0, 0],
    )
    assert "SECRET" not in str(status)


@pytest.mark.parametrize("happened", [False, True])
def test_a_commit_of_labels_whose_outcome_is_unknown_stores_them_once(
    tmp_path, monkeypatch, happened
):
    rig, commit = start(tmp_path), LabelStore.commit

    def doubtful(*arguments):
        monkeypatch.undo()
        if happened:
            commit(*arguments)
        raise StoreError("The connection was lost.")

    monkeypatch.setattr(LabelStore, "commit", doubtful)
    label(rig, range(7), 1)
    assert (rig.settle()["errors_total"], stored_rows(rig.database, label_chunks)) == (1, 7)


def test_a_cohorts_alert_outlives_a_restart_and_goes_with_the_labels_setting(tmp_path):
    rig, expected = start(tmp_path), ("pd", "bad_rate_excess", "cohort")
    score(rig, range(2000), days_ago=15)
    label(rig, range(2000), 0)
    label(rig, range(300), 1)
    rig.settle()
    assert rig.alerts()[expected] == "critical"
    rig.restart()
    assert rig.alerts()[expected] == "critical"
    del rig.settings["labels"]
    rig.restart()
    assert expected not in rig.alerts()


def test_predictions_before_the_feed_is_complete_are_left_out(tmp_path):
    rig = start(tmp_path, DEFAULTS_ONLY | {"complete_from": str(date_of(TODAY - 15))})
    score(rig, "ab", days_ago=16)
    score(rig, "cd", days_ago=15)
    label(rig, "ac", 1)
    rig.settle()
    assert outcome_codes(rig) == [1, 1, 2, 0]
