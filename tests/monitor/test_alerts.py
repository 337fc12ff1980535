"""When alerts are raised, held and cleared, through the real pipeline."""

from datetime import datetime

import numpy as np
import pytest
from pytest import approx

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.values.times import DAY, HOUR, MINUTE
from tests.support.build import reference
from tests.support.rig import Rig

PSI = ("x", "psi", "1d")


def book(rng, size, shift=0.0, nulls=0.0):
    x = np.where(rng.random(size) < nulls, np.nan, rng.normal(shift, 1, size))
    return {"x": x, "c": rng.choice(["A", "B"], size), "pd": rng.beta(2, 40, size)}


BASE = reference(book(np.random.default_rng(0), 20_000), score="pd")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path, BASE, poll_size=5000)


def only(*rules, **settings):
    return {"alerts": {"defaults": False, "rules": list(rules)}, **settings}


def kinds(rig):
    return {alert.kind for alert in rig.model_loop.report.alerts if alert.level >= 2}


@pytest.mark.parametrize(
    ("shift", "tier"), [(0, None), (0.2, None), (0.4, "warning"), (0.7, "critical")]
)
def test_the_tier_follows_the_size_of_a_clear_shift(rig, rng, shift, tier):
    rig.feed(book(rng, 4000, shift))
    assert rig.alerts().get(PSI) == tier
    assert kinds(rig) == ({"covariate"} if tier else set())


def test_an_alert_is_listed_once_at_its_highest_tier(rig, rng):
    rig.feed(book(rng, 4000, 0.7))
    day = rig.status["windows"][1]
    (alert,) = (each for each in day["alerts"] if each["metric"] == "psi")
    assert alert == {
        "feature": "x",
        "metric": "psi",
        "kind": "covariate",
        "tier": "critical",
        "value": day["features"]["x"]["psi"],
        "threshold": 0.25,
        "since": "2027-01-15T08:00:00+00:00",
        "began": None,
    }


@pytest.mark.parametrize("nulls", [0.4, 1])
def test_nulls_are_a_critical_data_fault_and_nothing_else(rig, rng, nulls):
    rig.feed(book(rng, 4000, nulls=nulls))
    assert rig.alerts("warning") == {
        ("x", metric, window): "critical"
        for metric, window in [
            ("recent_fault", "1h"),
            ("missing_shift", "1h"),
            ("psi", "1d"),
            ("psi", "7d"),
        ]
    }
    assert kinds(rig) == {"data_fault"}


def test_a_wholly_null_feed_is_a_fault_even_if_some_nulls_were_usual(tmp_path, rng):
    rig = Rig(tmp_path, reference(book(rng, 20_000, nulls=0.05)), poll_size=5000)
    rig.feed(book(rng, 10_000, nulls=1))
    assert kinds(rig) == {"data_fault"}


def test_a_mended_feed_clears_although_the_long_windows_remember_it(rig, rng):
    for nulls, faulty in [(0, False), (1, True), (0, False), (0, False), (1, True)]:
        rig.feed(book(rng, 1000, nulls=nulls), after_ms=2 * HOUR)
        assert kinds(rig) == ({"data_fault"} if faulty else set())
    assert rig.alerts()[PSI] == "critical"


@pytest.mark.parametrize("change", [{"c": ["a", "b"] * 500}, {"x": np.arange(1000.0) + 500}])
def test_a_changed_spelling_or_unit_is_a_fault_and_not_a_shift(rig, rng, change):
    rig.feed(book(rng, 1000) | change)
    assert kinds(rig) == {"data_fault"}


def test_values_far_above_the_maximum_are_critical(rig, rng):
    rig.feed(book(rng, 1000, shift=np.repeat([0, 1e6], 500)))
    assert rig.alerts()[PSI] == rig.alerts()["x", "recent_fault", "1h"] == "critical"


def test_a_new_channel_is_a_warning_and_is_named(rig, rng):
    rig.feed(book(rng, 1000) | {"c": ["A", "B"] * 450 + ["C"] * 100})
    assert rig.alerts()["c", "unseen_ratio", "1h"] == "warning"
    assert rig.status["windows"][0]["features"]["c"]["unseen"] == {"C": 100}


def test_a_long_tail_of_new_names_is_no_fault(tmp_path, rng):
    def names(size):
        return {"c": rng.zipf(1.25, size).astype(str)}

    rig = Rig(tmp_path, reference(names(5000), categorical=["c"]), poll_size=5000)
    rig.feed(names(20_000))
    feature = rig.status["windows"][0]["features"]["c"]
    assert (feature["unseen_ratio"] > 0.05, feature["psi"] > 0.25, rig.alerts()) == (True, True, {})


def test_a_higher_mean_score_is_its_own_kind(rig, rng):
    rows = book(rng, 4000)
    rig.feed(rows | {"pd": rows["pd"] * 1.2})
    assert rig.alerts("warning") == {("pd", "prediction_shift", w): "warning" for w in ("1d", "7d")}
    assert kinds(rig) == {"prediction"}


def test_ten_rows_raise_nothing_unless_the_plain_threshold_is_asked_for(rig, rng):
    rig.feed(book(rng, 10))
    assert rig.alerts() == {}
    rig.restart(**only({"metric": "psi", "warning": 0.1, "significant": False}))
    rig.feed(book(rng, 1))
    assert rig.alerts()[PSI] == "warning"


def test_a_tiny_shift_in_a_large_window_raises_only_the_textbook_tests(rig, rng):
    rig.feed(book(rng, 50_000, 0.06))
    assert rig.alerts() == {}
    tests = (
        {"metric": name, "info": 0.05, "warning": 1e-4} for name in ("ks_pvalue", "chi2_pvalue")
    )
    rig.restart(**only(*tests, windows=["1d"]))
    rig.feed(book(rng, 1))
    assert rig.alerts("warning") == {
        ("x", name, "1d"): "warning" for name in ("ks_pvalue", "chi2_pvalue")
    }


def test_a_few_nulls_in_a_row_page_nobody(rig, rng):
    rig.feed(book(rng, 2000))
    rig.feed(book(rng, 6, nulls=1), after_ms=MINUTE)
    assert rig.alerts("warning") == {}
    rig.feed(book(rng, 8) | {"x": [None] * 3 + [0.0] * 5}, after_ms=2 * HOUR)
    assert rig.alerts("warning") == {}


def test_a_sudden_break_is_seen_early_and_dated(rig, rng):
    began = rig.now + 40 * MINUTE
    for minute in range(45):
        rig.feed(book(rng, 100, shift=float(minute >= 40)))
        rig.tick(MINUTE - 1000)
    (alert,) = rig.status["windows"][0]["alerts"]
    assert (alert["feature"], alert["metric"], alert["tier"]) == ("x", "recent_psi", "info")
    assert datetime.fromisoformat(alert["began"]).timestamp() * 1000 == began
    assert rig.status["windows"][0]["features"]["x"]["psi"] < 0.1


def test_for_needs_the_rule_met_throughout(tmp_path, rng):
    rule = {"metric": "missing_ratio", "critical": 0.2, "for": "10m"}
    rig, key = Rig(tmp_path, BASE, **only(rule, windows=["1h"])), ("x", "missing_ratio", "1h")
    rig.feed(book(rng, 100, nulls=1))
    rig.feed(book(rng, 900), after_ms=8 * MINUTE)
    rig.feed(book(rng, 400, nulls=1), after_ms=MINUTE)
    rig.restart()
    rig.feed(book(rng, 1), after_ms=9 * MINUTE)
    assert rig.alerts() == {}
    rig.feed(book(rng, 1), after_ms=MINUTE)
    assert rig.alerts() == {key: "critical"}


class TestHolding:
    KEY = ("x", "missing_ratio", "24s")

    @pytest.fixture
    def rig(self, tmp_path):
        rule = {"metric": "missing_ratio", "features": ["x"], "warning": 0.2}
        return Rig(tmp_path, BASE, **only(rule, windows=["24s"]))

    def play(self, rig, percent, seconds):
        """For each second, the window's share of nulls and whether the alert is up."""
        seen = []
        for _ in range(seconds):
            rig.feed({"x": [None] * percent + [0.5] * (100 - percent)})
            seen.append(
                (
                    rig.status["windows"][0]["features"]["x"]["missing_ratio"],
                    self.KEY in rig.alerts(),
                )
            )
        return seen

    def test_an_alert_holds_a_little_under_its_threshold(self, rig):
        self.play(rig, 21, 3)
        assert all(up for _, up in self.play(rig, 17, 60))

    def test_it_clears_after_half_a_window_further_under(self, rig):
        self.play(rig, 21, 25)
        assert sum(up for share, up in self.play(rig, 12, 60) if share <= 0.16) == 11

    def test_it_clears_at_once_under_half(self, rig):
        self.play(rig, 21, 1)
        assert self.play(rig, 0, 2) == [(approx(0.105), True), (approx(0.07), False)]

    def test_lack_of_data_clears_nothing(self, rig):
        self.play(rig, 50, 1)
        for _ in range(100):
            rig.tick()
        rig.feed({"x": [0.5]})
        assert rig.alerts() == {self.KEY: "warning"}

    def test_a_window_that_only_loses_events_raises_nothing(self, rig):
        self.play(rig, 0, 20)
        self.play(rig, 100, 2)
        rig.restart()
        shares = [rig.tick()["windows"][0]["features"]["x"]["missing_ratio"] for _ in range(30)]
        assert (1 in shares, rig.alerts()) == (True, {})


def test_tiers_hold_still_while_catching_up(tmp_path, rng):
    rig = Rig(tmp_path, BASE, poll_size=200, windows=["1d"])
    rows = book(rng, 4000)
    rig.send(
        {"x": x, "c": c, "pd": pd}
        for x, c, pd in sorted(zip(*(v.tolist() for v in rows.values()), strict=True))
    )
    rig.restart()
    seen = []
    while rig.tick()["consumer_lag_messages"]:
        seen.append(rig.status["windows"][0]["features"].get("x")["psi"] or 0)
        assert rig.alerts() == {}
    assert (max(seen) > 1, rig.alerts()) == (True, {})


def test_alerts_are_there_before_a_restarted_monitor_reads_anything(rig, rng):
    rig.feed(book(rng, 4000, 0.7))
    before = rig.model_loop.report.alerts
    rig.now += 30 * DAY
    rig.restart()
    assert rig.events()["7d"] == 0
    assert rig.model_loop.report.alerts == before


@pytest.mark.parametrize(
    "change",
    [
        {"base": CompiledBaseline.of(BASE.baseline, BASE.fingerprint, exclude=["x"])},
        {"base": reference({"c": ["A", "B"] * 500})},
        {"windows": ["2d"]},
        only({"metric": "psi", "features": ["c"], "warning": 0.1}),
    ],
    ids=["feature", "baseline", "window", "rule"],
)
def test_an_alert_whose_subject_is_gone_resolves(rig, rng, change):
    rig.feed(book(rng, 4000, 0.7))
    before = rig.alerts()
    rig.restart(**change)
    assert PSI in before
    assert before.keys().isdisjoint(rig.alerts())


def test_silence_leaves_out_quiet_days(tmp_path, rng):
    rig = Rig(tmp_path, BASE, quiet_days=["sat", "Sunday"], max_silence="26h")
    rig.feed(book(rng, 1))  # Friday, 08:00
    status = rig.tick(3 * DAY + HOUR)
    assert (status["silence_seconds"], status["max_silence_seconds"]) == (25 * 3600, 26 * 3600)
