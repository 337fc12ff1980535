"""The one state machine of alerts, for windows, periods and cohorts.

Each tier of each rule on each feature moves on its own:

    inactive --fire--> pending --`for` has passed--> firing --resolve--> inactive

A pending alert ends as soon as its rule is not met. A firing one also ends once it has lacked the
cause to be kept for half of its scope's length.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from streamdrift.core.alerts.rules import MILD_TIER
from streamdrift.core.schema.metrics import METRICS, Direction, Subject

KEEP_LEVEL = 0.8  # of the threshold: above this, a firing alert is kept
RESOLVE_LEVEL = 0.5  # of the threshold: below this, it resolves at once


@dataclass(frozen=True, kw_only=True)
class Signal:
    """How a scope stands to one tier of one rule on one feature."""

    feature: str
    row: int
    metric: str
    kind: str
    tier: str
    level: int  # 1 for the mildest tier
    threshold: float
    for_ms: int
    value: float = math.nan  # NaN if there is too little data to tell
    fire: bool = False  # the change is both large and significant
    keep: bool = False
    resolve: bool = False
    began_ms: int | None = None  # when a sudden break began


@dataclass(frozen=True)
class ActiveAlert:
    """One tier of one rule on one feature, while it is pending or firing."""

    feature: str
    metric: str
    tier: str
    kind: str
    value: float
    since_ms: int  # when it became pending or, once it fires, when it fired
    firing: bool = False
    began_ms: int | None = None
    below_ms: int = 0  # time with data, and without cause to keep it


@dataclass(frozen=True)
class ScopeState:
    """What the next evaluation of one window or cohort needs to know of the last."""

    active: tuple[ActiveAlert, ...] = ()
    version: int = 0  # of the window's counts, as last evaluated
    evaluated_ms: int = 0  # a window's stream time, or the end of a cohort's newest day


AlertState = Mapping[str, ScopeState]  # by the scope's name


@dataclass(frozen=True)
class StepClock:
    """The time of one step. For a window it is the stream's own, so history can be replayed."""

    now_ms: int = 0
    elapsed_ms: int = 0  # time with data since the last step
    length_ms: int = 0  # of the window or cohort
    fresh: bool = True  # without new data, no alert starts or resolves


@dataclass(frozen=True)
class Alert:
    """A rule's highest firing tier on one feature. An alert on outcomes names the score."""

    window: str  # the scope's name
    feature: str
    metric: str
    kind: str
    tier: str
    level: int
    value: float
    threshold: float
    since_ms: int  # 0 in a period
    began_ms: int | None

    @property
    def on_outcomes(self) -> bool:
        return METRICS[self.metric].subject is Subject.COHORT

    @property
    def needs_action(self) -> bool:
        return self.tier != MILD_TIER

    @property
    def excess(self) -> float:
        """How many times over its threshold it is, to rank alerts on different metrics."""
        over, under = abs(self.value), abs(self.threshold)
        if METRICS[self.metric].direction is Direction.BELOW:
            over, under = under, over
        return over / under if under else math.inf


@dataclass(frozen=True)
class Transition:
    """A change in one alert's level or kind. Level 0 is no alert."""

    time_ms: int
    window: str
    feature: str
    metric: str
    kind: str
    before: int
    after: int
    value: float


def rule_key(each: Signal | ActiveAlert | Alert | Transition) -> tuple[str, str, str]:
    """Identify an alert within its scope, whatever its tier.

    The kind counts only for a rule that has an alert for each kind. Any other alert may change its
    kind, as when a shift turns out to be a fault.
    """
    return each.feature, each.metric, each.kind if METRICS[each.metric].kind_ranks else ""


def step(
    active: Iterable[ActiveAlert], signals: Iterable[Signal], clock: StepClock
) -> tuple[ActiveAlert, ...]:
    """Advance a scope's alerts. One without a signal is dropped, since its rule has gone."""
    known = {(rule_key(alert), alert.tier): alert for alert in active}
    after = (_advance(known.get((rule_key(each), each.tier)), each, clock) for each in signals)
    return tuple(alert for alert in after if alert)


def _advance(alert: ActiveAlert | None, signal: Signal, clock: StepClock) -> ActiveAlert | None:
    if alert is None:
        if not (signal.fire and clock.fresh):
            return None
        alert = _pending(signal, clock.now_ms)
    if alert.firing and (not clock.fresh or math.isnan(signal.value)):
        return alert
    alert = replace(alert, value=signal.value, kind=signal.kind)

    if not alert.firing:
        if not signal.fire:
            return None
        if max(clock.now_ms - alert.since_ms, 0) < signal.for_ms:
            return alert
        return replace(alert, firing=True, since_ms=clock.now_ms)

    below_ms = 0 if signal.keep else alert.below_ms + clock.elapsed_ms
    if signal.resolve or 2 * below_ms >= clock.length_ms:
        return None
    return replace(alert, below_ms=below_ms)


def _pending(signal: Signal, now_ms: int) -> ActiveAlert:
    rule = (signal.feature, signal.metric, signal.tier, signal.kind)
    return ActiveAlert(*rule, signal.value, since_ms=now_ms, began_ms=signal.began_ms)


def judge_once(scope_name: str, signals: Sequence[Signal]) -> list[Alert]:
    """Return the alerts of a scope that has no past, without waiting out any `for`."""
    active = step((), (replace(each, for_ms=0) for each in signals), StepClock())
    return firing_alerts(scope_name, active, signals)


def firing_alerts(
    scope_name: str, active: Iterable[ActiveAlert], signals: Iterable[Signal]
) -> list[Alert]:
    """Return each rule's highest firing tier, with its current value where there is one."""
    firing = {(rule_key(alert), alert.tier): alert for alert in active if alert.firing}
    highest = {}
    for signal in sorted(signals, key=lambda each: (each.level, each.row)):
        if alert := firing.get((rule_key(signal), signal.tier)):
            highest[rule_key(signal)] = Alert(
                window=scope_name,
                feature=alert.feature,
                metric=alert.metric,
                kind=alert.kind,
                tier=alert.tier,
                level=signal.level,
                value=alert.value if math.isnan(signal.value) else signal.value,
                threshold=signal.threshold,
                since_ms=alert.since_ms,
                began_ms=alert.began_ms,
            )
    return list(worst_first(highest.values()))


def worst_first(alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    return tuple(sorted(alerts, key=lambda alert: (-alert.level, -alert.excess)))


def transitions(before: Iterable[Alert], after: Iterable[Alert], now_ms: int) -> list[Transition]:
    """List what changed between one scope's alerts at two evaluations."""
    was, now = ({rule_key(each): each for each in side} for side in (before, after))
    changes = []
    for key, alert in (was | now).items():
        old, new = (side[key].level if key in side else 0 for side in (was, now))
        if old != new or was[key].kind != alert.kind:
            rule = (alert.window, alert.feature, alert.metric, alert.kind)
            changes.append(Transition(now_ms, *rule, old, new, alert.value))
    return changes


def due_times(active: Iterable[ActiveAlert], signals: Iterable[Signal]) -> list[int]:
    """Return when each pending alert will have waited out its `for`."""
    waits = {rule_key(signal): signal.for_ms for signal in signals}
    return [alert.since_ms + waits[rule_key(alert)] for alert in active if not alert.firing]
