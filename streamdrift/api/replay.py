"""Play a history file through a model's windows and tiers."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from streamdrift.api.model import Model
from streamdrift.config.model import ModelConfig
from streamdrift.core.alerts.appraisal import appraise, judge_inputs
from streamdrift.core.alerts.tiers import Judge, worst_first
from streamdrift.core.arrays import Ints
from streamdrift.core.calendar import Unit, period_numbers
from streamdrift.core.history.cohort_playback import CohortPlayback, last_judged_day
from streamdrift.core.history.events import NOT_JUDGED, Events, added
from streamdrift.core.history.ordered import History
from streamdrift.core.history.periods import Counted, calendar_period
from streamdrift.core.history.playback import Playback, Setting
from streamdrift.core.outcomes.counts import Outcomes
from streamdrift.core.outcomes.predictions import IN_DEFAULT, UNLABELLED
from streamdrift.core.outcomes.terms import Terms
from streamdrift.core.results.review import Replay, Source, Transition, review
from streamdrift.core.times import WIDEST_ZONE, date_of
from streamdrift.inputs.files.outcomes import Labelling
from streamdrift.inputs.files.reading import CHUNK_CELLS, Progress, Reading
from streamdrift.inputs.files.rows import Rows, Selection
from streamdrift.inputs.files.spool import Spool, spooling
from streamdrift.inputs.files.tables import Data
from streamdrift.inputs.messages.decoding import where_tests

_MOST_PERIODS = 36  # in the overview, if any unit gives so few
_UNITS: tuple[Unit, ...] = ("day", "week", "month", "quarter", "year")


def replay(
    model: Model,
    interval_ms: int,
    data: Data,
    roles: Mapping[str, str],
    labels: tuple[Data | None, Mapping[str, str]],
    reading: Reading,
    now_ms: int,
    every_look: bool = False,
) -> Replay:
    """`labels` are the outcomes' own file, if any, and the columns and sheet named in it."""
    config, grid = model.config, model.reference.grid
    labelling = _labelling(config, *labels, now_ms)
    selection = Selection(config.timezone, "needed", labelling, roles, where_tests(config))
    rows = Rows(data, model.reference, replace(reading, features_at=config.features_at), selection)
    page_events = CHUNK_CELLS // (len(grid.features) + 4)
    with spooling(Events) as spool:
        times, pages = _sorted(rows, spool, page_events, reading.progress)

        def page(number: int) -> Events:
            events = Events.join(list(map(spool.get, pages[number])))
            return events.take(np.argsort(events.times, kind="stable"))

        times, source = _without_strays(times, rows.source, now_ms)
        history = History(grid, times, config.timezone, page, page_events)
        played = _played(
            model, interval_ms, history, source, rows.matured, every_look, reading.progress
        )
        return _with_outcomes(played, model, history, rows.terms, reading.progress)


def _labelling(
    config: ModelConfig, data: Data | None, named: Mapping[str, str], now_ms: int
) -> Labelling:
    """A label in a prediction's own row is that prediction's, whatever the topic would send."""
    labels, terms = config.labels, config.terms
    if data is None:
        return Labelling(now_ms, terms=replace(terms, dated=False), waits=True)
    fields = {"id": labels.id, "label": labels.value, "label-time": labels.time} if labels else {}
    columns = {role: name for role, name in fields.items() if name} | dict(named)
    terms = replace(terms, dated="label-time" in columns)
    sheet = columns.pop("sheet", None)
    return Labelling(now_ms, data, columns, terms=terms, waits=True, sheet=sheet)


def _sorted(
    rows: Iterable[Events], spool: Spool[Events], page_events: int, progress: Progress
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


def _without_strays(times: Ints, source: Source, now_ms: int) -> tuple[Ints, Source]:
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
    model: Model,
    interval_ms: int,
    history: History,
    source: Source,
    matured: bool,
    every_look: bool,
    progress: Progress,
) -> Replay:
    config, reference, times = model.config, model.reference, history.times
    judge = Judge(reference, model.rulebook, interval_ms)
    gap_ms = config.batch_gap.ms if config.batch_gap else None
    setting = Setting(history, judge, model.ladder, gap_ms)
    playbacks: dict[str, Playback] = {}
    transitions: list[Transition] = []
    for name, length_ms in config.windows:
        playbacks[name] = Playback(setting, name, length_ms, next(iter(playbacks.values()), None))
        report = partial(progress, f"Replaying the {name} window")
        transitions += playbacks[name].play(every_look, report)
    transitions.sort(key=lambda each: each.time_ms)
    end_ms = int(times[-1])
    windows = tuple(each.window(times.size, end_ms, not gap_ms) for each in playbacks.values())
    rules, overview = (model.rulebook, config.windows_ms), list(_overview(model, history, matured))
    periods = review(config.name, config.timezone, reference, rules, overview, source)
    return Replay(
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


def _overview(model: Model, history: History, matured: bool) -> Iterable[Counted]:
    days = np.unique(history.days)
    few = (u for u in _UNITS if np.unique(period_numbers(days, u)).size <= _MOST_PERIODS)
    unit = next(few, _UNITS[-1])
    numbers, firsts = np.unique(period_numbers(days, unit), return_index=True)
    bounds = [*history.days.searchsorted(days[firsts]).tolist(), history.days.size]
    for number, start, stop in zip(numbers.tolist(), bounds, bounds[1:], strict=False):
        name, period = calendar_period(number, unit, model.config.timezone)
        totals = history.counts(start, stop), _outcomes(model, history, start, stop)
        yield Counted.of(model.reference, name, period, totals, matured)


def _outcomes(model: Model, history: History, start: int, stop: int) -> Outcomes | None:
    return added(each.outcomes(model.reference) for each in history.pieces(start, stop))


def _with_outcomes(
    played: Replay, model: Model, history: History, terms: Terms, progress: Progress
) -> Replay:
    if not played.periods.appraisals:
        return played
    days, starts = np.unique(history.days, return_index=True)
    spans = dict(zip(days.tolist(), pairwise([*starts.tolist(), history.days.size]), strict=True))

    def coverage() -> Iterator[tuple[int, int, int]]:
        for day, span in spans.items():
            fates = np.hstack([each.fates for each in history.pieces(*span)])
            if (fates != NOT_JUDGED).any():
                labelled = ~np.isin(fates, (UNLABELLED, IN_DEFAULT, NOT_JUDGED))
                yield day, int(labelled.sum()), int((fates == UNLABELLED).sum())

    def judged(last: int | None) -> Iterator[tuple[int, Outcomes]]:
        for day, span in spans.items():
            if last is not None and day <= last and (found := _outcomes(model, history, *span)):
                yield day, found
            progress("Replaying the outcomes", span[1] / history.days.size)

    playback = CohortPlayback(model.reference, model.rulebook, terms, model.config.cohort)
    matured = list(coverage())
    playback.play(judged(last := last_judged_day(matured, terms)))
    if last is not None and last < matured[-1][0]:
        problem = f"Outcomes after {date_of(last)} are not replayed: too many loans lack one."
        source = replace(played.source, problems=(*played.source.problems, problem))
        played = replace(played, source=source, periods=replace(played.periods, source=source))
    if not (cohort := playback.cohort):
        return played
    if cohort.suspect and not any(each.cohort.suspect for each in played.periods.appraisals):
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
        appraisals=(appraise(model.reference, cohort, playback.alerts, input_alerts),),
        transitions=tuple(transitions),
        matured_ms=playback.judged_ms,
    )
