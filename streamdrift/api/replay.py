"""Play a history file through a model's windows and tiers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from streamdrift.api.model import Model
from streamdrift.core.arrays import Ints
from streamdrift.core.counts import Batch
from streamdrift.core.history import History
from streamdrift.core.periods import Counted, Unit, calendar_period, period_numbers
from streamdrift.core.playback import Playback, Setting
from streamdrift.core.review import Replay, Source, Transition, review
from streamdrift.core.tiers import Judge
from streamdrift.core.times import WIDEST_ZONE
from streamdrift.inputs.messages import where_tests
from streamdrift.inputs.reading import CHUNK_CELLS, Progress, Reading
from streamdrift.inputs.rows import Events, Rows, Selection
from streamdrift.inputs.spool import Spool, spooling
from streamdrift.inputs.tables import Data

_MOST_PERIODS = 36  # in the overview, if any unit gives so few
_UNITS: tuple[Unit, ...] = ("day", "week", "month", "quarter", "year")


def replay(
    model: Model,
    interval_ms: int,
    data: Data,
    roles: Mapping[str, str],
    reading: Reading,
    now_ms: int,
    every_look: bool = False,
) -> Replay:
    config, grid = model.config, model.reference.grid
    selection = Selection(config.timezone, "needed", roles, where_tests(config))
    rows = Rows(data, model.reference, replace(reading, features_at=config.features_at), selection)
    page_events = CHUNK_CELLS // (len(grid.features) + 4)
    with spooling(Events) as spool:
        times, pages = _sorted(rows, spool, page_events, reading.progress)

        def page(number: int) -> Batch:
            parts = list(map(spool.get, pages[number]))
            order = np.argsort(np.concatenate([each.times for each in parts]), kind="stable")
            return Batch.join([each.batch for each in parts]).take(order)

        times, source = _without_strays(times, rows.source, now_ms)
        history = History(grid, times, config.timezone, page, page_events)
        return _played(model, interval_ms, history, source, every_look, reading.progress)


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
            pages[page].append(spool.put(Events(events.batch.take(at), events.times[at])))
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
    rules = (model.rulebook, config.windows_ms)
    return Replay(
        model=config.name,
        zone=config.timezone,
        reference=reference,
        rulebook=model.rulebook,
        windows=windows,
        alerts=judge.alerts(windows, {name: each.memory for name, each in playbacks.items()}),
        source=source,
        transitions=tuple(transitions),
        start_ms=int(times[0]),
        end_ms=max(end_ms, *(each.time_ms for each in transitions[-1:]), 0),
        periods=review(
            config.name, config.timezone, reference, rules, _overview(model, history), source
        ),
    )


def _overview(model: Model, history: History) -> Iterable[Counted]:
    days = np.unique(history.days)
    few = (u for u in _UNITS if np.unique(period_numbers(days, u)).size <= _MOST_PERIODS)
    unit = next(few, _UNITS[-1])
    numbers, firsts = np.unique(period_numbers(days, unit), return_index=True)
    bounds = [*history.days.searchsorted(days[firsts]).tolist(), history.days.size]
    for number, start, stop in zip(numbers.tolist(), bounds, bounds[1:], strict=False):
        name, period = calendar_period(number, unit, model.config.timezone)
        yield Counted(name, period, history.counts(start, stop))
