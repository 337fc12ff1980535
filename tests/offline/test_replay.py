import json

import numpy as np
import polars as pl
import pytest
from pytest import approx

from benchmarks.diagnosis import book as loans
from streamdrift.core.replay import windows
from streamdrift.core.values.times import DAY, HOUR, MINUTE
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.offline.replay import replay
from streamdrift.outputs.status import status_json
from tests.support.build import reference
from tests.support.rig import INTERVAL, NOW, Rig, model


def book(rng, times, shift=0.0, nulls=0.05, new=0.0, ids=10**9):
    size = len(times)
    return pl.DataFrame(
        {
            "loan": rng.integers(0, ids, size),
            "at": times,
            "pd": rng.beta(2, 40, size),
            "x": rng.normal(size=size) + shift,
            "y": np.where(rng.random(size) < nulls, np.nan, rng.random(size)),
            "channel": np.where(rng.random(size) < new, "C", rng.choice(["A", "B"], size)),
        }
    )


BASE = reference(
    book(np.random.default_rng(0), np.full(20_000, NOW)), score="pd", id="loan", time="at"
)


def eventful(rng, size, span_ms, ids=10**9):
    """With a shift that grows and ends, a broken feed, and a new channel, each at its own time."""
    at = np.sort(rng.random(size))

    def during(length):
        start = rng.uniform(0.1, 0.9 - length)
        return np.where((at > start) & (at < start + length), (at - start) / length, 0)

    times = NOW + (at * span_ms).astype(int)
    return book(rng, times, 1.5 * during(0.3), 0.05 + 0.6 * during(0.1), 0.3 * during(0.1), ids)


def played(rows, base=BASE, outcomes=None, **settings):
    arguments = (INTERVAL, rows, {}, (outcomes, {}), ReadOptions(), NOW + 1000 * DAY)
    return replay(model(base, **settings), *arguments)


def listed(result):
    return sorted((t.time_ms, t.feature, t.metric, t.window, t.after) for t in result.transitions)


WAITING = {"rules": [{"metric": "missing_ratio", "windows": ["30m"], "warning": 0.2, "for": "5m"}]}


@pytest.mark.parametrize("settings", [{}, {"alerts": WAITING}])
def test_alerts_change_when_the_monitors_would(tmp_path, rng, settings):
    """The monitor is given each minute's events together, and looks after the last."""
    settings = settings | {"windows": ["30m", "2h"]}
    rows = eventful(rng, 9000, 6 * HOUR).with_columns(pl.col("at") // MINUTE * MINUTE + 30_000)
    rig, seen, standing = Rig(tmp_path, BASE, **settings), [], {}
    for (at,), events in rows.group_by("at", maintain_order=True):
        rig.now = at - INTERVAL
        rig.send(table_events(events), stamp=at)
        rig.model_loop._due_ms = at
        rig.tick()
        levels = {(a.feature, a.metric, a.window): a.level for a in rig.model_loop.report.alerts}
        changed = (key for key in levels | standing if levels.get(key) != standing.get(key))
        seen += [(at, *key, levels.get(key, 0)) for key in changed]
        standing = levels

    result = played(rows.sample(fraction=1, shuffle=True, seed=1), **settings)
    assert [each for each in listed(result) if each in seen] == sorted(seen)
    assert sum(t.before != t.after for t in result.transitions) == len(seen) > 15
    for ours, theirs in zip(
        json.loads(status_json([result]))["models"][0]["windows"],
        rig.status["windows"],
        strict=True,
    ):
        for name, figures in ours["features"].items():
            assert figures["bins"] == theirs["features"][name]["bins"]
            assert figures["recent_psi"] == approx(theirs["features"][name]["recent_psi"])


PLAIN = {"rules": [{"metric": "missing_ratio", "info": 0.15, "significant": False}]}


@pytest.mark.parametrize(
    ("size", "ids", "settings"),
    [
        (1500, 10**9, {"windows": ["1h", "1d"]}),
        (30_000, 10**9, {"windows": ["30m", "3h"]}),
        (10_000, 150, {"windows": ["30m", "3h"]}),
        (5000, 10**9, {"windows": ["1h"]}),
        (2500, 10**9, {"windows": ["30m", "1d"], "alerts": PLAIN}),
    ],
)
def test_the_evaluations_that_are_skipped_change_nothing(monkeypatch, size, ids, settings):
    monkeypatch.setattr(windows, "_BLOCK_BINS", 1)
    rows = eventful(np.random.default_rng(size), size, 10 * HOUR, ids)
    with_skips = listed(played(rows, **settings))
    monkeypatch.setattr(windows.WindowReplay, "_next_needed", lambda _, at: range(at, at + 1))
    every = listed(played(rows, **settings))
    assert with_skips == every
    assert len(every) >= 4


def test_a_stable_history_notifies_nobody(rng):
    result = played(book(rng, NOW + rng.integers(0, 20 * DAY, 40_000)))
    assert (result.transitions, result.level) == ((), 0)


def test_sorted_nightly_batches_are_judged_whole(rng):
    def night(day):
        times = NOW + day * DAY + 15 * HOUR + np.arange(2000) * 3600
        rows = book(rng, times, shift=1.0 * (day >= 6))
        return rows.sort("x").with_columns(at=times)

    result = played(pl.concat(map(night, range(9))), batch_gap="10m", windows=["1d"])
    ended = NOW + 6 * DAY + 15 * HOUR + 1999 * 3600 + 10 * MINUTE
    assert {(s.kind, s.start_ms, s.end_ms) for s in result.notifications} == {
        ("covariate", ended, None)
    }


def test_bare_dates_make_windows_of_whole_days(rng):
    days = np.repeat(np.arange(10), 1000)
    rows = book(rng, (NOW // DAY + days) * DAY, shift=1.0 * (days == 5))
    result = played(rows.with_columns(pl.from_epoch("at", "ms").dt.date()), windows=["1d"])
    (notification,) = (each for each in result.notifications if each.level == 3)
    assert (
        notification.start_ms // DAY - NOW // DAY,
        notification.end_ms - notification.start_ms,
    ) == (5, DAY)


def test_where_and_a_stray_future_date_leave_rows_out_and_say_so(rng):
    times = np.append(NOW + rng.integers(0, HOUR, 999), NOW + 9000 * DAY)
    rows = book(rng, times).with_columns(product=np.arange(1000) % 2)
    result = played(rows, where={"product": "1"})
    assert (result.source.events, result.source.filtered) == (499, 500)
    assert result.windows[-1].overall["window_events"] == 499
    assert "dated in the future" in result.source.problems[0]


def test_a_downturn_is_raised_when_the_monitor_would_have_its_outcomes(tmp_path, rng):
    def day(number, size=1500):
        rows = pl.DataFrame(loans(rng, size))
        bad = rng.random(size) < rows["score"].to_numpy() * (3 if 6 <= number < 10 else 1)
        at = (NOW // DAY + number) * DAY + 9 * HOUR
        return rows.with_columns(bad=bad * 1, loan=np.arange(size) + number * size, at=at)

    base = reference(day(0, 20_000), score="score", label="bad", id="loan", time="at")
    labels = {"topic": "l", "horizon": "3d", "grace": "1d", "cohort": "3d"}
    settings = {"windows": ["1d"], "labels": labels}
    days = list(map(day, range(1, 15)))
    rig, seen, standing = Rig(tmp_path, base, poll_size=5000, **settings), [], {}
    for number in range(1, 20):
        rig.now = (NOW // DAY + number) * DAY + 10 * HOUR
        today = days[min(number, 14) - 1]
        if number < 15:
            rig.send(table_events(today.drop("bad")))
        rig.send(table_events(today["loan", "bad"]), labels=True)
        rig.settle()
        alerts = (each for each in rig.model_loop.report.alerts if each.window == "cohort")
        levels = {(each.metric, each.kind): each.level for each in alerts}
        changed = (key for key in levels | standing if levels.get(key) != standing.get(key))
        seen += [(rig.now // DAY * DAY, *key, levels.get(key, 0)) for key in changed]
        standing = levels

    rows = pl.concat(days)
    for result in (
        played(rows, base, **settings),
        played(rows.drop("bad"), base, rows, **settings),
    ):
        found = [(t.time_ms, t.metric, t.kind, t.after) for t in result.transitions]
        assert sorted(found) == sorted(seen)
        assert result.cohort_results[0].cohort.overall == approx(
            rig.model_loop.report.cohort.overall, nan_ok=True
        )
    assert {level for *_, level in seen} >= {0, 2, 3}
