"""Review the days that a monitor has stored, while it runs."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, tzinfo
from functools import cache

import numpy as np

from streamdrift.config.model import ModelConfig
from streamdrift.config.root import Config
from streamdrift.config.rulebook import rulebook
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.window import Period
from streamdrift.core.evaluation.periods import By, Counted, calendar_period, refuse_too_many
from streamdrift.core.evaluation.rows import added
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.outcomes.cohort import measure_cohort
from streamdrift.core.outcomes.maturity import judged_days
from streamdrift.core.report.review import InputTotals, PeriodReport, review
from streamdrift.core.values.calendar import Unit, first_day, period_numbers
from streamdrift.core.values.times import DAY, date_of, day_of, day_start, local_day
from streamdrift.errors import InputError
from streamdrift.inputs.baseline_file import loads
from streamdrift.models import ConfiguredModel
from streamdrift.store.database import Database
from streamdrift.store.panes import PaneReader, stored_baselines


@dataclass(frozen=True)
class ReportOptions:
    by: By
    first: date
    last: date
    now_ms: int


def report(
    config: Config, models: Sequence[ConfiguredModel], scope: ReportOptions
) -> list[PeriodReport]:
    """One for each model and baseline that has events in those dates. All are of one moment."""
    if scope.first > scope.last:
        raise InputError("--from is later than --to.")
    nothing = f"{config.state} holds no events"
    reviews = []
    with closing(Database.at(config.state)) as database:
        if not database.verify():
            raise InputError(f"{nothing}. Start `streamdrift run` first, or check `state`.")
        with database.read() as connection:
            for model in models:
                found = [
                    _review(config, model, PaneReader(connection, stream), text, scope)
                    for stream, text in stored_baselines(connection, model.config.name)
                ]
                reviews += sorted(found, key=lambda each: each.source.retired)
    if not any(each.windows for each in reviews):
        dated = (scope.first, scope.last) != (date.min, date.max)
        raise InputError(f"{nothing} {'in those dates' if dated else 'of these models yet'}.")
    return [each for each in reviews if each.windows]


def _review(
    config: Config, model: ConfiguredModel, view: PaneReader, baseline: str, scope: ReportOptions
) -> PeriodReport:
    own, zone = model.config, model.config.timezone
    reference = CompiledBaseline.of(*loads(baseline.encode(), "A stored baseline"), own.exclude)
    days = [day for day, _ in view.versions(DAY, day_of(scope.first), day_of(scope.last))]
    if isinstance(scope.by, str):
        periods = list(_by_calendar(view, reference.layout, days, scope.by, scope, zone))
    else:
        periods = list(_by_events(view, reference.layout, days, scope.by, zone))
    periods = list(_with_cohorts(view, reference, own, periods, scope.now_ms))
    source = InputTotals(
        name=f"the topic {own.topic}",
        events=sum(each.counts.events for each in periods),
        retired=reference.fingerprint != model.reference.fingerprint,
    )
    rules = (rulebook(config, own, reference), own.windows_ms)
    return review(own.name, zone, reference, rules, periods, source)


def _with_cohorts(
    view: PaneReader,
    reference: CompiledBaseline,
    model: ModelConfig,
    periods: list[Counted],
    now_ms: int,
) -> Iterator[Counted]:
    """Each with those of its days that the monitor judges."""
    zone, policy = model.timezone, model.policy

    @cache
    def judged() -> set[int]:
        return {d.day for d in judged_days(view.matured(policy.dated_horizon_days), policy, now_ms)}

    for each in periods:
        start, end = each.period.start_ms or 0, each.period.end_ms or 0
        stored = view.outcomes(local_day(start, zone), local_day(end - 1, zone))
        days = {day: outcomes for day, outcomes in stored if day in judged()}
        if outcomes := added(days.values()):
            span = day_start(min(days), zone), day_start(max(days) + 1, zone)
            each = replace(each, cohort=measure_cohort(reference, each.name, outcomes, *span))
        yield each


def _by_calendar(
    view: PaneReader,
    layout: HistogramLayout,
    days: list[int],
    unit: Unit,
    scope: ReportOptions,
    zone: tzinfo,
) -> Iterator[Counted]:
    stored = np.array(days, dtype=np.int64)
    numbers = period_numbers(stored, unit)
    refuse_too_many(np.unique(numbers).size, layout)
    for number in np.unique(numbers).tolist():
        first, last = stored[numbers == number][[0, -1]].tolist()
        name, whole = calendar_period(number, unit, zone)
        start = max(first_day(number, unit), day_of(scope.first))
        after = min(first_day(number + 1, unit), day_of(scope.last) + 1)
        period = Period(day_start(start, zone), day_start(after, zone))
        partial = period != whole or day_start(after, zone) > scope.now_ms
        counts = sum(view.counts(DAY, first, last), layout.empty())
        yield Counted(name, replace(period, partial=partial), counts)


def _by_events(
    view: PaneReader, layout: HistogramLayout, days: list[int], events: int, zone: tzinfo
) -> Iterator[Counted]:
    """The store holds days, so each period is the fewest whole days with that many events."""
    counts: Summary | None = None
    first = made = 0
    for day in days:
        first, counts = (first, counts) if counts else (day, layout.empty())
        counts += next(view.counts(DAY, day, day))
        if counts.events >= events or day == days[-1]:
            refuse_too_many(made := made + 1, layout)
            name = f"{date_of(first)} to {date_of(day)}" if first < day else str(date_of(day))
            period = Period(
                day_start(first, zone), day_start(day + 1, zone), counts.events < events
            )
            yield Counted(name, period, counts)
            counts = None
