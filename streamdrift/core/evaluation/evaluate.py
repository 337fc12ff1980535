"""Plan, measure and judge a model's scopes. The monitor and the three commands all come here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from streamdrift.core.alerts.cohort_result import CohortResult, allowing_for_delay, diagnose_cohort
from streamdrift.core.alerts.cohort_signals import cohort_signals
from streamdrift.core.alerts.evidence import MIN_EVENTS_TO_RESOLVE
from streamdrift.core.alerts.state import (
    Alert,
    AlertState,
    ScopeState,
    Signal,
    StepClock,
    Transition,
    due_times,
    firing_alerts,
    judge_once,
    step,
    transitions,
    worst_first,
)
from streamdrift.core.alerts.window_signals import window_signals
from streamdrift.core.drift.window import MeasuredWindow, measure
from streamdrift.core.evaluation.model import Model
from streamdrift.core.evaluation.planning import plan_window
from streamdrift.core.evaluation.source import SummarySource
from streamdrift.core.outcomes.cohort import Cohort, measure_cohort
from streamdrift.core.outcomes.maturity import MaturedDay, cohort_spans
from streamdrift.core.report.report import Report
from streamdrift.core.schema.scope import Period, RollingCohort, RollingWindow, Scope
from streamdrift.core.stats.significance import alpha
from streamdrift.core.values.times import day_start

# A rolling cohort is judged anew on every day of scoring, so that its tests share a month's chances
# of a false alarm between at most so many evaluations.
MAX_COHORT_EVALUATIONS = 30


@dataclass(frozen=True, kw_only=True)
class EvaluationTime:
    """The moment of an evaluation. Periods need none of this."""

    stream_ms: int = 0  # event time: windows end here, and their alerts are timed by it
    clock_ms: int = 0  # alerts on the rolling cohort are timed by this
    interval_ms: int = 1  # between evaluations, each of which is a chance of a false alarm
    # Where one of these is False, the stored alerts are shown as they are.
    decides_windows: bool = False
    decides_cohort: bool = False


@dataclass(frozen=True)
class ScopeStep:
    """What one step of the state machine made of one rolling scope."""

    name: str
    before: ScopeState
    state: ScopeState
    signals: Sequence[Signal]
    time_ms: int

    @property
    def alerts(self) -> list[Alert]:
        return firing_alerts(self.name, self.state.active, self.signals)

    @property
    def transitions(self) -> list[Transition]:
        before = firing_alerts(self.name, self.before.active, self.signals)
        return transitions(before, self.alerts, self.time_ms)

    @property
    def next_due_ms(self) -> int | None:
        """When the next pending alert will have waited out its `for`."""
        due = due_times(self.state.active, self.signals)
        return min((at for at in due if at > self.time_ms), default=None)


def evaluate(
    model: Model,
    source: SummarySource,
    scopes: Sequence[Scope],
    state: AlertState,
    now: EvaluationTime,
    previous: Report | None = None,
) -> tuple[Report, AlertState]:
    """Return the report on these scopes, and the alert state for the next evaluation.

    Windows must come shortest first. `previous` only saves time: a rolling cohort whose days have
    not changed is taken from it.
    """
    windows: list[MeasuredWindow] = []
    results: list[CohortResult] = []
    earlier: list[Cohort] = []
    alerts: list[Alert] = []
    next_state = {}
    for scope in scopes:
        before = state.get(scope.name, ScopeState())
        match scope:
            case Period():
                window, found, result = _evaluate_period(model, source, scope)
                windows.append(window)
                alerts += found
                if result:
                    results.append(result)
            case RollingWindow():
                window, decision = step_window(model, source, scope, before, now, windows)
                windows.append(window)
                alerts += decision.alerts
                next_state[scope.name] = decision.state
            case RollingCohort():
                cohorts, decision = step_cohort(model, source, scope, before, now, previous)
                alerts += decision.alerts
                next_state[scope.name] = decision.state
                if cohorts:
                    *earlier, newest = cohorts
                    inputs = _input_alerts(model, source, newest, previous)
                    results.append(
                        diagnose_cohort(model.reference, newest, decision.alerts, inputs)
                    )

    if not any(each.cohort.rolling or each.cohort.overall["labelled"] for each in results):
        results = []  # a column of labels that is empty throughout
    report = Report(
        model=model.name,
        zone=model.zone,
        reference=model.reference,
        rulebook=model.rulebook,
        windows=tuple(windows),
        alerts=worst_first(sorted(alerts, key=lambda alert: alert.on_outcomes)),
        cohort_results=tuple(results),
        earlier_cohorts=tuple(earlier),
    )
    return report, next_state


def step_window(
    model: Model,
    source: SummarySource,
    scope: RollingWindow,
    state: ScopeState,
    now: EvaluationTime,
    measured: Sequence[MeasuredWindow] = (),
) -> tuple[MeasuredWindow, ScopeStep]:
    """Measure one rolling window, and advance its alerts. `measured` are the shorter windows."""

    @cache
    def shortest() -> MeasuredWindow:
        known = (each for each in (*measured, window) if each.scope == model.windows[0])
        return next(known, None) or _measure_window(model, source, model.windows[0], now)

    window = _measure_window(model, source, scope, now)
    level = window_alpha(model, scope.length_ms / now.interval_ms)
    signals = window_signals(model.reference, model.rulebook, window, level, state.active, shortest)
    after = state
    if now.decides_windows and (timeline := window.timeline):
        # A gap in the feed is not time with data. Count at most one pane of time towards resolving
        # an alert, and less if the window has few events.
        max_step_ms = max(timeline.span.size_ms, now.interval_ms)
        step_ms = min(max(now.stream_ms - state.evaluated_ms, 0), max_step_ms)
        elapsed_ms = round(step_ms * min(1, window.events / MIN_EVENTS_TO_RESOLVE))
        fresh = timeline.version > state.version
        clock = StepClock(now.stream_ms, elapsed_ms, scope.length_ms, fresh)
        mark = (timeline.version, now.stream_ms) if fresh else (state.version, state.evaluated_ms)
        after = ScopeState(step(state.active, signals, clock), *mark)
    return window, ScopeStep(scope.name, state, after, signals, now.stream_ms)


def step_cohort(
    model: Model,
    source: SummarySource,
    scope: RollingCohort,
    state: ScopeState,
    now: EvaluationTime,
    previous: Report | None = None,
) -> tuple[list[Cohort], ScopeStep]:
    """Measure the rolling cohort and those before it, oldest first, and advance its alerts."""
    known = {(each.start_ms, each.days): each for each in previous.cohorts} if previous else {}
    cohorts, matured = [], source.matured_days()
    for first_day, days in cohort_spans(matured, scope.length, scope.earlier + 1):
        start_ms, end_ms = day_start(first_day, model.zone), day_start(days[-1].day + 1, model.zone)
        extent = Period(scope.name, start_ms, end_ms)
        cohort = known.get((start_ms, days))
        if cohort is None:
            share = partial(_loans_per_row, source, extent)
            cohort = measure_cohort(model.reference, extent, source.outcomes(days), days, share)
            cohort = replace(cohort, evaluations=_cohort_evaluations(matured, days[-1].day))
        cohorts.append(cohort)

    signals = cohort_signals(model.reference, model.rulebook, cohorts[-1] if cohorts else None)
    after = state
    if now.decides_cohort:
        # Only newly matured days count towards resolving, so an outage of labels resolves nothing.
        if not cohorts:
            start_ms = end_ms = state.evaluated_ms
        clock = StepClock(now.clock_ms, max(end_ms - state.evaluated_ms, 0), end_ms - start_ms)
        after = ScopeState(step(state.active, signals, clock), evaluated_ms=end_ms)
    return cohorts, ScopeStep(scope.name, state, after, signals, now.clock_ms)


def window_alpha(model: Model, evaluations: float) -> float:
    """Return the significance level of a window that is evaluated so often in its own length."""
    return alpha(max(len(model.reference.reported), 1), evaluations)


def _cohort_evaluations(matured: Sequence[MaturedDay], last_day: int) -> int:
    """Count the days of scoring in the month up to a day. In the first month, assume daily."""
    before = last_day - MAX_COHORT_EVALUATIONS
    if matured[0].day > before:
        return MAX_COHORT_EVALUATIONS
    return sum(before < each.day <= last_day for each in matured)


def _loans_per_row(source: SummarySource, period: Period) -> float:
    summary = source.period(period).summary
    return summary.loans.share_of(summary.events)


def _measure_window(
    model: Model, source: SummarySource, scope: RollingWindow, now: EvaluationTime
) -> MeasuredWindow:
    span = plan_window(model, source, scope, now.stream_ms)
    if span is None:
        return measure(model.reference, scope, model.reference.layout.empty())
    return measure(model.reference, scope, source.summary(span), source.timeline(scope, span))


def _judge_period(model: Model, window: MeasuredWindow) -> list[Alert]:
    level = window_alpha(model, evaluations=1)
    return judge_once(window.name, window_signals(model.reference, model.rulebook, window, level))


def _evaluate_period(
    model: Model, source: SummarySource, period: Period
) -> tuple[MeasuredWindow, list[Alert], CohortResult | None]:
    """Judge a period's events and its outcomes once, without `for` or hysteresis."""
    reference, totals = model.reference, source.period(period)
    window = measure(reference, period, totals.summary)
    input_alerts = _judge_period(model, window)
    if totals.outcomes is None:
        return window, input_alerts, None
    extent = Period(period.name, *totals.outcome_span) if totals.outcome_span else period
    cohort = measure_cohort(
        reference, extent, totals.outcomes, (), partial(_loans_per_row, source, period)
    )
    if not totals.matured:
        cohort = allowing_for_delay(cohort)
    alerts = judge_once(period.name, cohort_signals(reference, model.rulebook, cohort))
    return window, input_alerts + alerts, diagnose_cohort(reference, cohort, alerts, input_alerts)


def _input_alerts(
    model: Model, source: SummarySource, cohort: Cohort, previous: Report | None
) -> Sequence[Alert]:
    """Judge the events of a rolling cohort's own days, as those of a period are judged."""
    for result in previous.cohort_results if previous else ():
        if result.cohort is cohort:
            return result.input_alerts
    summary = source.period(cohort.extent).summary
    return _judge_period(model, measure(model.reference, cohort.extent, summary))
