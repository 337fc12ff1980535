"""Results that look back: periods judged once each, and alerts replayed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo

from streamdrift.core.alerts.appraisal import appraise
from streamdrift.core.alerts.cohort_tiers import look
from streamdrift.core.alerts.rules import Rulebook, for_periods
from streamdrift.core.alerts.tiers import Alert, Judge, worst_first
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.window import measure
from streamdrift.core.evaluation.periods import Counted
from streamdrift.core.report.snapshot import Report


@dataclass(frozen=True)
class InputTotals:
    """Where the events came from, and what became of those that were not counted."""

    name: str
    events: int
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    filtered: int = 0
    problems: tuple[str, ...] = ()
    retired: bool = False  # counted against a baseline that is no longer in use


@dataclass(frozen=True, eq=False, kw_only=True)
class PeriodReport(Report):
    """Its windows are periods, oldest first."""

    source: InputTotals

    @property
    def level(self) -> int:
        """The highest tier reached; 0 for none."""
        return max((alert.level for alert in self.alerts), default=0)


@dataclass(frozen=True)
class Transition:
    """A change in one alert's tier or kind. Level 0 is no alert."""

    time_ms: int
    window: str
    feature: str
    metric: str
    kind: str
    before: int
    after: int
    value: float


def changes(before: Iterable[Alert], after: Iterable[Alert], now_ms: int) -> Iterator[Transition]:
    """Between one window's alerts at two looks."""
    was, now = ({(each.feature, each.metric): each for each in side} for side in (before, after))
    for key, alert in (was | now).items():
        old, new = (side[key].level if key in side else 0 for side in (was, now))
        if old != new or was[key].kind != alert.kind:
            yield Transition(now_ms, alert.window, *key, alert.kind, old, new, alert.value)


@dataclass(frozen=True, eq=False, kw_only=True)
class ReplayReport(PeriodReport):
    """Its windows and alerts are the monitor's, as they stood after the last event."""

    transitions: tuple[Transition, ...]  # oldest first
    start_ms: int
    end_ms: int
    periods: PeriodReport
    matured_ms: int = 0  # when the last cohort matured, which may be long after the last event

    @property
    def level(self) -> int:
        return max((each.after for each in self.transitions), default=0)


def review(
    model: str,
    zone: tzinfo,
    reference: CompiledBaseline,
    rules: tuple[Rulebook, Mapping[str, int]],
    periods: Sequence[Counted],
    source: InputTotals,
) -> PeriodReport:
    """`rules` are a monitor's, with the lengths of its windows."""
    windows = tuple(
        replace(measure(reference, each.name, each.counts), period=each.period) for each in periods
    )
    rulebook = for_periods(*rules, [window.name for window in windows])
    judge = Judge(reference, rulebook, interval_ms=1)
    by_period = [judge.alerts([each], {each.name: judge.at_once(each)}) for each in windows]
    alerts = [alert for own in by_period for alert in own]
    cohort_results = tuple(
        appraise(reference, each.cohort, look(reference, rulebook, each.cohort), input_alerts)
        for each, input_alerts in zip(periods, by_period, strict=True)
        if each.cohort
    )
    if not any(each.cohort.overall["labelled"] for each in cohort_results):
        cohort_results = ()
    if suspect := [each.cohort for each in cohort_results if each.cohort.suspect]:
        problem = f"The outcomes of {suspect[-1].name} are not judged. {suspect[-1].untested}"
        source = replace(source, problems=(problem, *source.problems))
    return PeriodReport(
        model=model,
        zone=zone,
        reference=reference,
        rulebook=rulebook,
        windows=windows,
        alerts=worst_first([*alerts, *(alert for each in cohort_results for alert in each.alerts)]),
        cohort_results=cohort_results,
        source=source,
    )
