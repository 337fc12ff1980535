"""A history played through one window and its tiers, as the monitor would have seen it.

The window is judged after the last event of each pane, or of each batch. Most of those looks change
nothing. For scans and shares, a screen finds the ones that might. For rules on slow shifts, the
window is first judged a stride ahead, and only if something is afoot is every look taken.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from streamdrift.core.alerts.tiers import Judge, ScopeState
from streamdrift.core.drift.scans import SCANS, BinnedPane
from streamdrift.core.drift.window import Timeline, Window, measure
from streamdrift.core.histogram.panes import (
    LONGEST_BATCH,
    PaneRange,
    PaneSchedule,
    pane_size,
    whole_batches,
)
from streamdrift.core.replay.history import EventHistory
from streamdrift.core.replay.prefilter import SCREENED, ReplayPrefilter
from streamdrift.core.report.review import Transition, changes
from streamdrift.core.values.arrays import Ints, Mask
from streamdrift.core.values.times import DAY, HOUR

_BLOCK_BINS = 400_000  # of the panes that are screened together
_STRIDES = 4  # in a window's length


@dataclass(frozen=True)
class ReplayContext:
    history: EventHistory
    judge: Judge
    schedule: PaneSchedule
    batch_gap_ms: int | None


def _ends(keys: Ints) -> Ints:
    """Where each run of equal keys ends."""
    return np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, keys.size)


def _batch_ends(times: Ints, gap_ms: int) -> Ints:
    """After each pause and, in a feed that has none, as often as the monitor gives up waiting."""
    pauses = np.diff(times, prepend=times[0]) >= gap_ms
    began = np.maximum.accumulate(np.where(pauses, times, times[0]))
    return _ends(began + (times - began) // (LONGEST_BATCH + gap_ms))


class WindowReplay:
    def __init__(
        self,
        setting: ReplayContext,
        name: str,
        length_ms: int,
        shortest: "WindowReplay | None" = None,
    ) -> None:
        self._history, self._judge, self._schedule = (
            setting.history,
            setting.judge,
            setting.schedule,
        )
        self._name, self._length_ms, self._shortest = name, length_ms, shortest
        self._gap_ms = setting.batch_gap_ms or 0
        self._limits = self._judge.rulebook.limits.get(name, {})
        self._scanned = not self._gap_ms and not self._limits.keys().isdisjoint(SCANS)
        self._screened = [metric in SCREENED for metric in self._limits]
        self.memory = ScopeState()

        times, self._size = self._history.times, pane_size(length_ms)
        keys = times // self._size if self._size < DAY else self._history.days
        self._stops = _batch_ends(times, self._gap_ms) if self._gap_ms else _ends(keys)
        self._panes, self._times = keys[self._stops - 1], times[self._stops - 1] + self._gap_ms
        self._in_days = self._dated(self._stops) | bool(self._gap_ms)
        self._reach = -(-length_ms // self._size) + 1
        self._block = max(
            4 * self._reach, _BLOCK_BINS // self._judge.reference.distribution.bins.size
        )
        self._screen = lru_cache(2)(self._make_screen)
        self._binned_pane = lru_cache(2 * self._reach)(self._make_binned_pane)

    def play(self, every_look: bool, progress: Callable[[float], None]) -> Iterator[Transition]:
        look = 0 if self._limits else self._stops.size
        while look < self._stops.size:
            needed = range(look, look + 1) if every_look else self._next_needed(look)
            for each in needed:
                yield from self._look(each)
            look = needed.stop
            progress(look / self._stops.size)

    def _next_needed(self, first: int) -> range:
        """The next looks to take, if any. Those before them can change nothing."""
        if self._in_days[first] or any(e.calm_ms or not e.raised for e in self.memory.episodes):
            return range(first, first + 1)
        block, at = divmod(first, self._block)
        flags = self._in_days[first : (block + 1) * self._block]
        if any(self._screened):
            flags = flags | self._screen(block).flagged(self.memory)[at:]
        stop = first + int(np.append(flags, True).argmax())
        if stop == first:
            return range(first, first + 1)
        if not all(self._screened):
            ahead_ms = self._times[first] + self._length_ms // _STRIDES
            stop = max(first + 1, min(stop, int(self._times.searchsorted(ahead_ms))))
            if stop == first + 1 or not self._calm_at(stop - 1):
                return range(first, stop)
        judged_ms, version = int(self._times[stop - 1]), int(self._stops[stop - 1])
        self.memory = replace(self.memory, version=version, judged_ms=judged_ms)
        return range(stop, stop)

    def _calm_at(self, look: int) -> bool:
        window, after = self._decide(int(self._stops[look]), int(self._times[look]))
        unchanged = _standing(after) == _standing(self.memory)
        return unchanged and not self._judge.near(window, self._length_ms, after)

    def _look(self, look: int) -> Iterator[Transition]:
        """An alert that is waiting out its `for` may be raised before the next event comes."""
        stop, now_ms = int(self._stops[look]), int(self._times[look])
        next_ms = self._history.times[stop] if stop < self._history.times.size else np.inf
        while now_ms < next_ms or now_ms == self._times[look]:
            window, after = self._decide(stop, now_ms)
            before, self.memory = self.memory, after
            if _standing(before) != _standing(after):
                was, now = (self._judge.alerts([window], {self._name: m}) for m in (before, after))
                yield from changes(was, now, now_ms)
            due = [at for at in self._judge.due(self._name, after) if at > now_ms]
            if not due:
                return
            now_ms = min(due)

    def _decide(self, stop: int, now_ms: int) -> tuple[Window, ScopeState]:
        window = self.window(stop, now_ms, self._scanned)
        shortest = self._shortest

        def latest() -> Window:
            return shortest.window(stop, now_ms, scanned=False) if shortest else window

        return window, self._judge.decide(window, latest, self._length_ms, self.memory, now_ms)

    def _dated(self, stops: Ints) -> Mask:
        """Whether most events of the last two days have a bare date."""
        days, midnights = self._history.days, self._history.midnights_before
        starts = days.searchsorted(days[stops - 1] - 1)
        return np.asarray(2 * (midnights[stops] - midnights[starts]) > stops - starts)

    def window(self, stop: int, now_ms: int, scanned: bool) -> Window:
        """As it stood at that time, when the first `stop` events had come."""
        history, times = self._history, self._history.times
        end = int(times[stop - 1]) if self._gap_ms else now_ms
        span = self._schedule.span(
            self._length_ms, end, bool(self._gap_ms or self._dated(np.array(stop)))
        )
        if self._gap_ms:
            hours = np.arange(
                span.start - LONGEST_BATCH, span.start + LONGEST_BATCH + 2 * HOUR, HOUR
            )
            bounds = np.minimum(times.searchsorted(hours // HOUR * HOUR), stop)
            events = zip((hours // HOUR).tolist(), np.diff(bounds).tolist(), strict=False)
            span = whole_batches(span, dict(events))
        start = min(int(times.searchsorted(span.start)), stop)
        binned_panes = self._binned_panes(span, start, stop) if scanned else ()
        timeline = Timeline(span, binned_panes, span.first, version=stop, scanned=scanned)
        return measure(self._judge.reference, self._name, history.counts(start, stop), timeline)

    def _binned_panes(self, span: PaneRange, start: int, stop: int) -> tuple[BinnedPane, ...]:
        if span.size_ms == self._size:
            return tuple(
                map(self._binned_pane, range(*self._stops.searchsorted([start, stop], "right")))
            )
        history = self._history  # whole days, in place of the window's own panes
        bounds = np.minimum(history.days.searchsorted(np.arange(span.first, span.last + 2)), stop)
        days = zip(
            range(span.first, span.last + 1), bounds.tolist(), bounds[1:].tolist(), strict=False
        )
        return tuple(
            BinnedPane.of(history.layout, day, history.counts(a, b)) for day, a, b in days if b > a
        )

    def _make_screen(self, block: int) -> ReplayPrefilter:
        first, stop = block * self._block, (block + 1) * self._block
        start = max(first - self._reach, 0)
        bounds = np.append(self._stops[start - 1] if start else 0, self._stops[start:stop])
        window = (self._name, self._length_ms, self._reach)
        panes = self._panes[start:stop]
        return ReplayPrefilter(self._history, self._judge, window, panes, bounds, first - start)

    def _make_binned_pane(self, look: int) -> BinnedPane:
        block, at = divmod(look, self._block)
        return self._screen(block).binned_pane(at + self._reach * bool(block))


def _standing(memory: ScopeState) -> set[tuple[str, str, str, str, bool, int]]:
    return {(e.feature, e.metric, e.tier, e.kind, e.raised, e.calm_ms) for e in memory.episodes}
