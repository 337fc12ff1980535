"""Stable books whose traffic has a rhythm page nobody."""

import numpy as np
import polars as pl
import pytest

from streamdrift.core.values.times import DAY, HOUR, MINUTE
from streamdrift.demo.portfolio import loans
from tests.support.build import reference
from tests.support.rig import Rig

BOOK = loans(np.random.default_rng(0), 20_000)
BASE = reference(BOOK, score="pd", id="loan_id")


@pytest.mark.parametrize(("base", "quiet"), [(BASE, True), (reference(BOOK, score="pd"), False)])
def test_a_small_book_rescored_daily_counts_each_loan_once(tmp_path, base, quiet):
    rig = Rig(tmp_path, base, windows=["1d", "30d"])
    small, seen = loans(np.random.default_rng(4), 100), {}
    for _ in range(30):
        rig.feed(small, after_ms=DAY)
        seen |= rig.alerts("warning")
    assert max(each["psi"] for each in rig.status["windows"][1]["features"].values()) > 0.1
    assert (seen == {}) == quiet


def test_a_mild_day_and_night_mix(tmp_path):
    rng = np.random.default_rng(5)

    def hour_of_traffic(hour):
        night = hour % 24 < 7
        return loans(rng, 60 if night else 400, shift=0.6 * night)

    base = reference(pl.concat(map(hour_of_traffic, range(96))), score="pd", id="loan_id")
    rig, seen = Rig(tmp_path, base), set()
    for hour in range(12, 84):
        rig.feed(hour_of_traffic(hour), after_ms=HOUR - 1000)
        seen |= set(rig.alerts().values())
    assert seen <= {"info"}


def nights(rig, count, first_in, shift=0.0, trickle_ms=DAY):
    """Each night a batch, sorted by score, over 40 minutes. Yields the alerts after each part."""
    rng = np.random.default_rng(6)
    for night in range(count):
        started = rig.now + (first_in if night == 0 else 0)
        rig.tick(max(started - rig.now, 1000))
        for part in loans(rng, 2000, shift).sort("pd").iter_slices(250):
            rig.feed(part)
            rig.tick(5 * MINUTE)
            yield night, rig.alerts("warning")
        rig.tick(15 * MINUTE)
        yield night, rig.alerts("warning")
        while rig.now + trickle_ms + 20 * MINUTE < started + DAY:
            rig.feed(loans(rng, 1, shift), after_ms=trickle_ms - 15 * MINUTE)
            rig.tick(15 * MINUTE)
            yield night, rig.alerts("warning")
        rig.tick(started + DAY - rig.now - 1000)


@pytest.mark.parametrize("first_in", [18 * HOUR, 15 * HOUR + 40 * MINUTE], ids=["02:00", "23:40"])
def test_a_sorted_nightly_batch(tmp_path, first_in):
    rig = Rig(tmp_path, BASE, batch_gap="10m")
    assert not any(alerts for _, alerts in nights(rig, 9, first_in))
    assert rig.events() == {"1h": 2000, "1d": 2000, "7d": 14_000}
    assert rig.status["windows"][0]["features"]["pd"]["recent_psi"] is None
    assert rig.status["max_silence_seconds"] == 26 * 3600


def test_a_drifted_batch_is_judged_once_it_has_ended(tmp_path):
    rig = Rig(tmp_path, BASE, batch_gap="10m")
    *during, after = (alerts for _, alerts in nights(rig, 1, 18 * HOUR, shift=1))
    assert not any(during)
    assert after["utilisation", "psi", "1d"] == "critical"


def test_daytime_traffic_does_not_split_a_batch_at_midnight(tmp_path):
    rig = Rig(tmp_path, BASE, batch_gap="10m")
    assert not any(a for _, a in nights(rig, 3, 15 * HOUR + 40 * MINUTE, trickle_ms=45 * MINUTE))


def test_a_stray_event_before_the_batch_clears_nothing(tmp_path):
    rig = Rig(tmp_path, BASE, batch_gap="10m")
    seen = nights(rig, 3, 18 * HOUR, shift=1, trickle_ms=22 * HOUR)
    tiers = [alerts.get(("utilisation", "psi", "1d")) for _, alerts in seen]
    assert set(tiers[tiers.index("critical") :]) == {"critical"}


def test_a_topic_that_never_pauses_is_judged_all_the_same(tmp_path):
    rig, rng = Rig(tmp_path, BASE, batch_gap="1h"), np.random.default_rng(7)
    for _ in range(28):
        rig.feed(loans(rng, 50, bureau_outage=1), after_ms=30 * MINUTE)
    assert rig.alerts()["bureau_score", "psi", "1d"] == "critical"
    assert "has not paused" in rig.status["problems"][0]


def test_undeclared_batches_page_nobody_after_the_first(tmp_path):
    rig = Rig(tmp_path, BASE)
    assert not any("critical" in alerts.values() for night, alerts in nights(rig, 5, HOUR) if night)
