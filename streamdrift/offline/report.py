"""`report`: judge the days that a monitor has stored, while it runs."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import date, tzinfo

import numpy as np

from streamdrift.config.root import Config
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.evaluation.evaluate import EvaluationTime, evaluate
from streamdrift.core.evaluation.periods import By, calendar_periods, refuse_too_many
from streamdrift.core.report.periods import InputTotals, PeriodReport
from streamdrift.core.schema.scope import Period
from streamdrift.core.values.times import DAY, date_of, day_of, day_start, local_day
from streamdrift.errors import InputError
from streamdrift.inputs.baseline_file import loads
from streamdrift.models import ConfiguredModel
from streamdrift.store.database import Database
from streamdrift.store.panes import PaneReader, stored_baselines
from streamdrift.store.source import StoredSource


@dataclass(frozen=True)
class ReportOptions:
    """Which days to report on, and how to group them into periods."""

    by: By
    first: date
    last: date
    now_ms: int


def report(
    config: Config, models: Sequence[ConfiguredModel], options: ReportOptions
) -> list[PeriodReport]:
    """Return a report for each model and baseline with events in those dates, all of one moment."""
    if options.first > options.last:
        raise InputError("--from is later than --to.")
    nothing = f"{config.state} holds no events"
    reports = []
    with closing(Database.at(config.state)) as database:
        if not database.verify():
            raise InputError(f"{nothing}. Start `streamdrift run` first, or check `state`.")
        with database.read() as connection:
            for model in models:
                found = [
                    _report(config, model, PaneReader(connection, stream), text, options)
                    for stream, text in stored_baselines(connection, model.name)
                ]
                reports += sorted(found, key=lambda each: each.source.retired)
    if not any(each.windows for each in reports):
        dated = (options.first, options.last) != (date.min, date.max)
        raise InputError(f"{nothing} {'in those dates' if dated else 'of these models yet'}.")
    return [each for each in reports if each.windows]


def _report(
    config: Config, current: ConfiguredModel, reader: PaneReader, text: str, options: ReportOptions
) -> PeriodReport:
    """Judge one stream, given the text of the baseline that it was counted against."""
    stored = loads(text.encode(), "A stored baseline")
    reference = CompiledBaseline.of(*stored, current.config.exclude)
    model = ConfiguredModel.of(config, current.config, reference)
    days = [day for day, _ in reader.versions(DAY, day_of(options.first), day_of(options.last))]
    if isinstance(options.by, str):
        whole = calendar_periods(np.array(days, np.int64), options.by, model.zone)
        periods = [_within_dates(period, options, model.zone) for period in whole]
    else:
        periods = list(_by_events(reader, days, options.by, model.zone))
    refuse_too_many(len(periods), reference.layout)

    evaluated, _ = evaluate(
        model, StoredSource(model, reader, options.now_ms), periods, {}, EvaluationTime()
    )
    totals = InputTotals(
        name=f"the topic {model.config.topic}",
        events=sum(window.events for window in evaluated.windows),
        retired=reference.fingerprint != current.reference.fingerprint,
    )
    return PeriodReport.of(evaluated, totals)


def _within_dates(period: Period, options: ReportOptions, zone: tzinfo) -> Period:
    """Cut a period to the dates asked for. It is partial if that cuts it, or it has not ended."""
    first = max(local_day(period.start_ms or 0, zone), day_of(options.first))
    after = min(local_day(period.end_ms or 0, zone), day_of(options.last) + 1)
    cut = Period(period.name, day_start(first, zone), day_start(after, zone))
    return replace(cut, partial=cut != period or day_start(after, zone) > options.now_ms)


def _by_events(reader: PaneReader, days: list[int], size: int, zone: tzinfo) -> Iterator[Period]:
    """Yield runs of the fewest whole days that hold so many events, since the store holds days."""
    first, events = 0, 0
    for day in days:
        if not events:
            first = day
        events += next(reader.summaries(DAY, day, day)).events
        if events >= size or day == days[-1]:
            name = f"{date_of(first)} to {date_of(day)}" if first < day else str(date_of(day))
            yield Period(name, day_start(first, zone), day_start(day + 1, zone), events < size)
            events = 0
