"""Replay a whole history: its windows, its cohort, and an overview by calendar period."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from streamdrift.core.alerts.state import Transition
from streamdrift.core.evaluation.evaluate import EvaluationTime, evaluate
from streamdrift.core.evaluation.model import Model
from streamdrift.core.evaluation.periods import calendar_periods
from streamdrift.core.outcomes.maturity import judged_days
from streamdrift.core.replay.cohorts import CohortReplay
from streamdrift.core.replay.history import EventHistory
from streamdrift.core.replay.source import HistorySource
from streamdrift.core.replay.windows import WindowReplay
from streamdrift.core.report.periods import InputTotals, PeriodReport
from streamdrift.core.report.replay import ReplayReport
from streamdrift.core.schema.scope import Period, Scope
from streamdrift.core.values.calendar import Unit, period_numbers
from streamdrift.core.values.times import date_of

MAX_OVERVIEW_PERIODS = 36  # if any calendar unit gives so few


def play(
    model: Model,
    history: EventHistory,
    totals: InputTotals,
    interval_ms: int,
    progress: Callable[[str, float], None],
) -> ReplayReport:
    source = HistorySource(model, history, matured=model.policy.dated)
    overview, _ = evaluate(model, source, _overview_periods(model, history), {}, EvaluationTime())

    windows = [WindowReplay(model, history, source, each, interval_ms) for each in model.windows]
    transitions: list[Transition] = []
    for window in windows:
        transitions += window.play(partial(progress, f"Replaying the {window.scope.name} window"))
    last_event_ms = int(history.times[-1])
    end_ms = max([last_event_ms, *(each.time_ms for each in transitions)])

    cohort = CohortReplay(model, source)
    matured = source.days_with_outcomes() if overview.cohort_results else []
    days = judged_days(matured, model.policy, now_ms=-1)  # no later label can still come
    transitions += cohort.play(days, partial(progress, "Replaying the outcomes"))
    if days and len(days) < len(matured):
        last = date_of(days[-1].day)
        problem = f"Outcomes after {last} are not replayed: too many loans lack one."
        totals = replace(totals, problems=(*totals.problems, problem))

    # One more evaluation, which decides nothing, shows everything as it stood at the end.
    source.arrived = history.times.size
    source.scanned = {} if model.batch_gap_ms else {each.scope: each.list_panes for each in windows}
    state = {each.scope.name: each.state for each in windows} | {cohort.scope.name: cohort.state}
    scopes: list[Scope] = [*model.windows, cohort.scope]
    final, _ = evaluate(
        model,
        source,
        scopes,
        state,
        EvaluationTime(stream_ms=last_event_ms, interval_ms=interval_ms),
    )

    periods = PeriodReport.of(overview, totals)
    totals = periods.source
    if not any(each.suspect for each in overview.cohorts):
        suspicions = (str(each.untested) for each in final.cohorts if each.suspect)
        totals = replace(totals, problems=(*totals.problems, *suspicions))
    return ReplayReport(
        **final.parts(),
        source=totals,
        transitions=tuple(sorted(transitions, key=lambda each: each.time_ms)),
        start_ms=int(history.times[0]),
        end_ms=end_ms,
        matured_ms=cohort.evaluated_ms,
        periods=periods,
    )


def _overview_periods(model: Model, history: EventHistory) -> list[Period]:
    """Cut the history by the shortest calendar unit that gives few enough periods."""
    days = np.unique(history.days)
    units: tuple[Unit, ...] = get_args(Unit)
    fitting = (u for u in units if np.unique(period_numbers(days, u)).size <= MAX_OVERVIEW_PERIODS)
    return calendar_periods(days, next(fitting, units[-1]), model.zone)
