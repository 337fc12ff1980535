"""Play a history file through a model's windows and tiers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from streamdrift.config.model import ModelConfig
from streamdrift.core.alerts.appraisal import appraise, judge_inputs
from streamdrift.core.alerts.tiers import Judge, worst_first
from streamdrift.core.evaluation.periods import Counted, calendar_period
from streamdrift.core.evaluation.rows import NOT_JUDGED, LabelledEvents, added
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.outcomes.predictions import IN_DEFAULT, UNLABELLED
from streamdrift.core.replay.cohorts import CohortReplay, last_judged_day
from streamdrift.core.replay.history import EventHistory
from streamdrift.core.replay.windows import ReplayContext, WindowReplay
from streamdrift.core.report.review import InputTotals, ReplayReport, Transition, review
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.calendar import Unit, period_numbers
from streamdrift.core.values.times import WIDEST_ZONE, date_of
from streamdrift.inputs.files.options import CHUNK_CELLS, ProgressCallback, ReadOptions
from streamdrift.inputs.files.outcomes import LabelOptions
from streamdrift.inputs.files.rows import FileEvents, RowSelection
from streamdrift.inputs.files.spool import Spool, spooling
from streamdrift.inputs.files.tables import Data
from streamdrift.inputs.formats.decoding import where_tests
from streamdrift.models import ConfiguredModel

_MAX_PERIODS = 36  # in the overview, if any unit gives so few
_UNITS: tuple[Unit, ...] = ("day", "week", "month", "quarter", "year")


def replay(
    model: ConfiguredModel,
    interval_ms: int,
    data: Data,
    roles: Mapping[str, str],
    labels: tuple[Data | None, Mapping[str, str]],
    read_options: ReadOptions,
    now_ms: int,
    every_look: bool = False,
) -> ReplayReport:
    """`labels` are the outcomes' own file, if any, and the columns and sheet named in it."""
    config, layout = model.config, model.reference.layout
    labelling = _labelling(config, *labels, now_ms)
    selection = RowSelection(config.timezone, "needed", labelling, roles, where_tests(config))
    rows = FileEvents(
        data, model.reference, replace(read_options, features_at=config.features_at), selection
    )
    page_events = CHUNK_CELLS // (len(layout.features) + 4)
    with spooling(LabelledEvents) as spool:
        times, pages = _sorted(rows, spool, page_events, read_options.progress)

        def page(number: int) -> LabelledEvents:
            events = LabelledEvents.join(list(map(spool.get, pages[number])))
            return events.take(np.argsort(events.times, kind="stable"))

        times, source = _without_strays(times, rows.source, now_ms)
        history = EventHistory(layout, times, config.timezone, page, page_events)
        played = _played(
            model, interval_ms, history, source, rows.matured, every_look, read_options.progress
        )
        return _with_outcomes(played, model, history, rows.policy, read_options.progress)


def _labelling(
    config: ModelConfig, data: Data | None, named: Mapping[str, str], now_ms: int
) -> LabelOptions:
    """A label in a prediction's own row is that prediction's, whatever the topic would send."""
    labels, policy = config.labels, config.policy
    if data is None:
        return LabelOptions(now_ms, policy=replace(policy, dated=False), waits=True)
    fields = {"id": labels.id, "label": labels.value, "label-time": labels.time} if labels else {}
    columns = {role: name for role, name in fields.items() if name} | dict(named)
    policy = replace(policy, dated="label-time" in columns)
    sheet = columns.pop("sheet", None)
    return LabelOptions(now_ms, data, columns, policy=policy, waits=True, sheet=sheet)


def _sorted(
    rows: Iterable[LabelledEvents],
    spool: Spool[LabelledEvents],
    page_events: int,
    progress: ProgressCallback,
) -> tuple[Ints, list[list[int]]]:
    """All the times in order, and the keys of the pieces of each page of events."""
    keys, chunks = zip(*((spool.put(events), events.times) for events in rows), strict=True)
    times = np.concatenate(chunks)
    order = np.argsort(times, kind="stable")
    page_of = np.empty(times.size, np.int32)
    page_of[order] = np.arange(times.size) // page_events
    pages: list[list[int]] = [[] for _ in range(page_of.max() + 1)]
    done = 0
    for events in map(spool.get, keys):
        places = page_of[done : (done := done + events.times.size)]
        for page in np.unique(places).tolist():
            at = np.flatnonzero(places == page)
            pages[page].append(spool.put(events.take(at)))
        progress("Sorting by time", done / times.size)
    return times[order], pages


def _without_strays(times: Ints, source: InputTotals, now_ms: int) -> tuple[Ints, InputTotals]:
    """A few mistyped years would empty the last windows. A file set in the future is let be."""
    strays = times.size - int(times.searchsorted(now_ms + WIDEST_ZONE, "right"))
    if not 0 < strays <= times.size // 100:
        return times, source
    problem = f"{strays:,} rows are dated in the future, and are left out, as the monitor would."
    return times[:-strays], replace(
        source,
        events=source.events - strays,
        rejected={**source.rejected, "future_time": strays},
        problems=(*source.problems, problem),
    )


def _played(
    model: ConfiguredModel,
    interval_ms: int,
    history: EventHistory,
    source: InputTotals,
    matured: bool,
    every_look: bool,
    progress: ProgressCallback,
) -> ReplayReport:
    config, reference, times = model.config, model.reference, history.times
    judge = Judge(reference, model.rulebook, interval_ms)
    gap_ms = config.batch_gap.ms if config.batch_gap else None
    setting = ReplayContext(history, judge, model.schedule, gap_ms)
    playbacks: dict[str, WindowReplay] = {}
    transitions: list[Transition] = []
    for name, length_ms in config.windows:
        playbacks[name] = WindowReplay(
            setting, name, length_ms, next(iter(playbacks.values()), None)
        )
        report = partial(progress, f"Replaying the {name} window")
        transitions += playbacks[name].play(every_look, report)
    transitions.sort(key=lambda each: each.time_ms)
    end_ms = int(times[-1])
    windows = tuple(each.window(times.size, end_ms, not gap_ms) for each in playbacks.values())
    rules, overview = (model.rulebook, config.windows_ms), list(_overview(model, history, matured))
    periods = review(config.name, config.timezone, reference, rules, overview, source)
    return ReplayReport(
        model=config.name,
        zone=config.timezone,
        reference=reference,
        rulebook=model.rulebook,
        windows=windows,
        alerts=judge.alerts(windows, {name: each.memory for name, each in playbacks.items()}),
        source=periods.source,
        transitions=tuple(transitions),
        start_ms=int(times[0]),
        end_ms=max(end_ms, *(each.time_ms for each in transitions[-1:]), 0),
        periods=periods,
    )


def _overview(model: ConfiguredModel, history: EventHistory, matured: bool) -> Iterable[Counted]:
    days = np.unique(history.days)
    few = (u for u in _UNITS if np.unique(period_numbers(days, u)).size <= _MAX_PERIODS)
    unit = next(few, _UNITS[-1])
    numbers, firsts = np.unique(period_numbers(days, unit), return_index=True)
    bounds = [*history.days.searchsorted(days[firsts]).tolist(), history.days.size]
    for number, start, stop in zip(numbers.tolist(), bounds, bounds[1:], strict=False):
        name, period = calendar_period(number, unit, model.config.timezone)
        totals = history.counts(start, stop), _outcomes(model, history, start, stop)
        yield Counted.of(model.reference, name, period, totals, matured)


def _outcomes(
    model: ConfiguredModel, history: EventHistory, start: int, stop: int
) -> OutcomeCounts | None:
    return added(each.outcomes(model.reference) for each in history.pieces(start, stop))


def _with_outcomes(
    played: ReplayReport,
    model: ConfiguredModel,
    history: EventHistory,
    policy: OutcomePolicy,
    progress: ProgressCallback,
) -> ReplayReport:
    if not played.periods.cohort_results:
        return played
    days, starts = np.unique(history.days, return_index=True)
    spans = dict(zip(days.tolist(), pairwise([*starts.tolist(), history.days.size]), strict=True))

    def coverage() -> Iterator[tuple[int, int, int]]:
        for day, span in spans.items():
            outcome_codes = np.hstack([each.outcome_codes for each in history.pieces(*span)])
            if (outcome_codes != NOT_JUDGED).any():
                labelled = ~np.isin(outcome_codes, (UNLABELLED, IN_DEFAULT, NOT_JUDGED))
                yield day, int(labelled.sum()), int((outcome_codes == UNLABELLED).sum())

    def judged(last: int | None) -> Iterator[tuple[int, OutcomeCounts]]:
        for day, span in spans.items():
            if last is not None and day <= last and (found := _outcomes(model, history, *span)):
                yield day, found
            progress("Replaying the outcomes", span[1] / history.days.size)

    playback = CohortReplay(model.reference, model.rulebook, policy, model.config.cohort)
    matured = list(coverage())
    playback.play(judged(last := last_judged_day(matured, policy)))
    if last is not None and last < matured[-1][0]:
        problem = f"Outcomes after {date_of(last)} are not replayed: too many loans lack one."
        source = replace(played.source, problems=(*played.source.problems, problem))
        played = replace(played, source=source, periods=replace(played.periods, source=source))
    if not (cohort := playback.cohort):
        return played
    if cohort.suspect and not any(each.cohort.suspect for each in played.periods.cohort_results):
        problems = (*played.source.problems, str(cohort.untested))
        played = replace(played, source=replace(played.source, problems=problems))
    start, stop = history.times.searchsorted([cohort.start_ms or 0, cohort.end_ms or 0]).tolist()
    input_alerts = judge_inputs(
        model.reference, model.rulebook, model.config.windows_ms, history.counts(start, stop)
    )
    transitions = sorted([*played.transitions, *playback.transitions], key=lambda t: t.time_ms)
    return replace(
        played,
        alerts=worst_first([*played.alerts, *playback.alerts]),
        cohort_results=(appraise(model.reference, cohort, playback.alerts, input_alerts),),
        transitions=tuple(transitions),
        matured_ms=playback.judged_ms,
    )
