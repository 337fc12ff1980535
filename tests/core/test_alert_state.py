"""The state machine that every alert goes through."""

import math
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from streamdrift.core.alerts.state import (
    Signal,
    StepClock,
    due_times,
    firing_alerts,
    judge_once,
    step,
    transitions,
)

RULE = {"feature": "income", "row": 0, "metric": "psi", "kind": "covariate"}
WARNING = Signal(**RULE, tier="warning", level=2, threshold=0.1, for_ms=0)
FIRE = replace(WARNING, value=0.2, fire=True, keep=True)
KEEP = replace(WARNING, value=0.09, keep=True)
FADING = replace(WARNING, value=0.07)
RESOLVE = replace(WARNING, value=0.01, resolve=True)
UNKNOWN = WARNING


def states(*signals, fresh=True):
    """Step once a millisecond, in a window of 6 ms, and name the state after each step."""
    active, names = (), []
    for now, signal in enumerate(signals):
        active = step(active, [signal], StepClock(now, 1, 6, fresh or now == 0))
        names.append("firing" if active and active[0].firing else "pending" if active else "-")
    return " ".join(names)


def test_an_alert_waits_out_its_for_and_starts_over_after_a_lapse():
    fire, keep = replace(FIRE, for_ms=2), replace(KEEP, for_ms=2)
    assert states(fire, fire, keep, fire, fire, fire) == "pending pending - pending pending firing"
    assert due_times(step((), [fire], StepClock(now_ms=5)), [fire]) == [7]


def test_an_alert_resolves_at_once_or_after_half_a_window_without_cause():
    assert states(FIRE, RESOLVE) == "firing -"
    assert states(FIRE, FADING, FADING, FADING) == "firing firing firing -"
    assert "-" not in states(FIRE, FADING, FADING, KEEP, FADING, FADING)


def test_without_data_an_alert_neither_starts_nor_resolves():
    assert "-" not in states(FIRE, *[UNKNOWN] * 9)
    assert states(FIRE, RESOLVE, fresh=False) == "firing firing"
    assert states(RESOLVE, FIRE, fresh=False) == "- -"


def test_an_alert_whose_rule_has_gone_is_dropped():
    assert step(step((), [FIRE], StepClock()), [], StepClock()) == ()


def test_a_period_shows_the_highest_tier_without_waiting():
    critical = replace(FIRE, tier="critical", level=3, for_ms=1000)
    assert [alert.tier for alert in judge_once("2026-01", [critical, FIRE])] == ["critical"]


def test_a_shift_that_turns_out_to_be_a_fault_is_one_alert_that_changes_its_kind():
    before, after = (judge_once("1d", [replace(FIRE, kind=k)]) for k in ("covariate", "data_fault"))
    (change,) = transitions(before, after, now_ms=9)
    assert (change.kind, change.before, change.after) == ("data_fault", 2, 2)


@given(st.lists(st.sampled_from([FIRE, KEEP, FADING, RESOLVE, UNKNOWN])))
def test_transitions_alternate_and_end_in_the_state_that_is_shown(signals):
    active, shown, level = (), [], 0
    for now, signal in enumerate(signals):
        active = step(active, [signal], StepClock(now, 1, 6))
        before, shown = shown, firing_alerts("1d", active, [signal])
        for change in transitions(before, shown, now):
            assert change.before == level != change.after
            level = change.after
        assert [alert.level for alert in shown] == ([level] if level else [])
        assert not any(math.isnan(alert.value) for alert in shown)
