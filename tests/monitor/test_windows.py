"""What the windows hold as time passes and settings change."""

import time

import numpy as np
import pytest
from pytest import approx

from streamdrift.core.values.times import DAY, HOUR, MINUTE
from streamdrift.monitor.evaluator import Evaluator
from tests.support.build import reference
from tests.support.rig import INTERVAL, NOW, Rig, stored_panes

BASE = reference({"x": np.linspace(0, 9, 500), "at": [""] * 500}, time="at", score="x")


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path, BASE)


def feature(rig, window=0):
    return rig.status["windows"][window]["features"]["x"]


def test_before_any_event_there_are_no_statistics(rig):
    window = rig.tick()["windows"][0]
    assert (window["window_events"], window["start"], window["prediction_mean"]) == (0, None, None)
    assert feature(rig)["psi"] is None


def test_late_events_count_in_their_own_panes(rig):
    rig.send([{"x": 1, "at": NOW}])
    rig.drain()
    rig.send({"x": 1, "at": NOW - age} for age in (HOUR, HOUR + 1, 3 * DAY, 9 * DAY, 900 * DAY))
    assert rig.drain()["expired_total"] == 1
    assert rig.events() == {"1h": 2, "1d": 3, "7d": 4}


def test_a_rolling_window_always_equals_a_recount(rig):
    rng, seen = np.random.default_rng(4), []
    for step in range(60):
        fresh = [
            (NOW - DAY + step * 4 * MINUTE - int(rng.exponential(HOUR / 4)), rng.normal(4, 2))
            for _ in range(20)
        ]
        rig.send({"x": x, "at": at} for at, x in fresh)
        seen += fresh
        window = rig.drain()["windows"][0]
        newest = max(seen)[0]
        held = [x for at, x in seen if at // MINUTE >= newest // MINUTE - 60]
        assert (window["window_events"], window["prediction_mean"]) == (
            len(held),
            approx(np.mean(held)),
        )


def test_a_dead_feed_empties_its_windows_and_a_restart_does_not_refill_them(rig):
    rig.send([{"x": 1, "at": NOW - 400 * DAY}])
    rig.drain()
    rig.tick(59 * MINUTE)
    assert rig.events() == {"1h": 1, "1d": 1, "7d": 1}
    rig.tick(3 * MINUTE)
    assert rig.events() == {"1h": 0, "1d": 1, "7d": 1}
    rig.restart()
    rig.model_loop.step()
    assert rig.events() == {"1h": 0, "1d": 1, "7d": 1}


def test_a_late_event_does_not_refill_a_dead_feeds_windows(rig):
    rig.send([{"x": 1, "at": NOW}] * 5)
    rig.drain()
    rig.tick(2 * HOUR)
    rig.send([{"x": 1, "at": NOW - 3 * DAY}])
    assert rig.drain()["silence_seconds"] == 0
    assert rig.events() == {"1h": 0, "1d": 5, "7d": 6}


def test_a_broker_outage_is_not_silence(rig, caplog):
    rig.send([{"x": 1}])
    rig.drain()
    rig.client.down = True
    for _ in range(5):
        status = rig.tick(HOUR)
    assert (status["caught_up"], status["consumer_lag_messages"]) == (False, None)
    assert "no answer" in status["problems"][0]
    assert (rig.events()["1h"], caplog.text.count("no answer")) == (1, 1)
    rig.client.down = False
    rig.send([{"x": 1}] * 2)
    rig.drain()
    assert "no answer" not in str(rig.tick()["problems"])
    assert rig.events() == {"1h": 2, "1d": 3, "7d": 3}


def test_steady_traffic_counts_as_caught_up_and_a_backlog_does_not(tmp_path):
    rig = Rig(tmp_path, BASE, poll_size=10)
    rig.tick()
    rig.send([{"x": 1}] * 5)
    for _ in range(10):
        rig.send([{"x": 1}] * 10)
        status = rig.tick()
    assert (status["consumer_lag_messages"], status["caught_up"]) == (5, True)
    rig.send([{"x": 1}] * 500)
    assert [rig.tick()["caught_up"] for _ in range(10)][-1] is False


def test_a_huge_value_leaves_no_trace(rig):
    rig.send([{"x": 1e300, "at": NOW - 70 * MINUTE}, {"x": 1, "at": NOW - 30 * MINUTE}])
    rig.drain()
    assert feature(rig)["mean"] == approx(5e299)
    rig.send([{"x": 2, "at": NOW}])
    rig.drain()
    assert (feature(rig)["mean"], feature(rig)["stddev"]) == (approx(1.5), approx(0.5**0.5))


def test_with_bare_dates_a_window_holds_exactly_its_dates(tmp_path):
    rig = Rig(tmp_path, BASE, timezone="Asia/Shanghai")
    rig.send({"x": 1, "at": f"2027-01-{day:02}"} for day in range(1, 15))
    week = rig.drain()["windows"][2]
    assert rig.events() == {"1h": 1, "1d": 1, "7d": 7}
    assert (week["start"], week["end"]) == (
        "2027-01-08T00:00:00+08:00",
        "2027-01-15T00:00:00+08:00",
    )


@pytest.mark.parametrize("host_zone", ["America/Los_Angeles", "Asia/Tokyo"])
def test_one_instant_lands_in_one_pane_whatever_the_hosts_zone(
    rig, monkeypatch, request, host_zone
):
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    monkeypatch.setenv("TZ", host_zone)
    time.tzset()
    spellings = ["2027-01-14T16:30Z", "2027-01-15T00:30+08:00", "2027-01-14 16:30"]
    rig.send({"x": 1, "at": at} for at in spellings)
    rig.drain()
    moment = NOW - 15 * HOUR - 30 * MINUTE
    found = {key: counts.events for key, counts in stored_panes(rig.database).items()}
    assert found == {(size, moment // size): 3 for size in (MINUTE, HOUR, DAY)}


def test_local_time_read_as_utc_is_corrected_and_explained_once(rig, caplog):
    for _ in range(2):
        rig.send([{"x": 1, "at": "2027-01-15 16:00:00"}], stamp=NOW)
        status = rig.drain()
    assert (status["time_corrected_total"], status["last_event_timestamp_seconds"]) == (
        2,
        NOW / 1000,
    )
    assert caplog.text.count("`timezone`") == 1


def test_editing_windows_deletes_nothing_and_marks_what_is_partial(rig):
    rig.send({"x": 1, "at": NOW - age} for age in (1, 2 * HOUR, 10 * DAY))
    rig.drain()
    rig.restart(windows=["1d"])
    rig.send([{"x": 1}])
    rig.drain()
    rig.restart(windows=["6h", "14d"])
    rig.send([{"x": 1}])
    assert [each["window_partial"] for each in rig.drain()["windows"]] == [True, False]
    assert rig.events() == {"6h": 1, "14d": 5}
    assert rig.tick(7 * HOUR)["windows"][0]["window_partial"] is False


def test_a_new_baseline_counts_again_and_the_old_counts_remain(rig):
    rig.send([{"x": 1, "y": 5}] * 3)
    rig.drain()
    rig.restart(reference({"y": [5.0, 6.0]}))
    window = rig.drain()["windows"][0]
    assert (window["window_events"], list(window["features"])) == (3, ["y"])
    rig.restart(BASE)
    assert (rig.tick()["events_total"], rig.events()["1h"]) == (0, 3)


def test_a_refresh_slower_than_the_interval_leaves_time_to_read(rig, monkeypatch):
    evaluate = Evaluator.step

    def slow(evaluator, *arguments):
        rig.now += 3 * INTERVAL
        return evaluate(evaluator, *arguments)

    monkeypatch.setattr(Evaluator, "step", slow)
    rig.send([{"x": 1}] * 5)
    for _ in range(3):
        rig.tick()
    assert rig.events()["1h"] == 5
