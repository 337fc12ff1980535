"""A history played through one window and its tiers, as the monitor would have seen it.

The window is judged after the last event of each pane, or of each batch. Most of those looks change
nothing, so it is first judged a stride ahead. Only if something is afoot there, or the scans show
something on the way, is every look of that stride taken.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamdrift.core.arrays import Floats, Ints
from streamdrift.core.evidence import HOLDING_LEVEL, SHARES
from streamdrift.core.history import History
from streamdrift.core.loans import Hashes, Loans
from streamdrift.core.panes import LONGEST_BATCH, Ladder, Span, pane_size, whole_batches
from streamdrift.core.review import Transition
from streamdrift.core.scans import SCANS, Brief, Scan, scan_each_pane
from streamdrift.core.significance import FEWEST_FAULTS
from streamdrift.core.tiers import Judge, Memory
from streamdrift.core.times import DAY, HOUR
from streamdrift.core.window import Timeline, Window, measure

_BLOCK_BINS = 200_000  # of the panes that are binned and scanned together


@dataclass(frozen=True)
class Setting:
    history: History
    judge: Judge
    ladder: Ladder
    batch_gap_ms: int | None


def _ends(keys: Ints) -> Ints:
    """Where each run of equal keys ends."""
    return np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, keys.size)


def _batch_ends(times: Ints, gap_ms: int) -> Ints:
    """After each pause and, in a feed that has none, as often as the monitor gives up waiting."""
    pauses = np.diff(times, prepend=times[0]) >= gap_ms
    began = np.maximum.accumulate(np.where(pauses, times, times[0]))
    return _ends(began + (times - began) // (LONGEST_BATCH + gap_ms))


class Playback:
    def __init__(
        self, setting: Setting, name: str, length_ms: int, shortest: "Playback | None" = None
    ) -> None:
        self._history, self._judge, self._ladder = setting.history, setting.judge, setting.ladder
        self._name, self._length_ms, self._shortest = name, length_ms, shortest
        self._gap_ms = setting.batch_gap_ms or 0
        self._limits = self._judge.rulebook.limits.get(name, {})
        self._scanned = not self._gap_ms and not self._limits.keys().isdisjoint(SCANS)
        # Such rules need a number of events, and their values change slowly or are scanned for.
        self._simple = all(
            metric in (*SCANS, *SHARES) and each.significant.all()
            for metric, each in self._limits.items()
        )
        self.memory = Memory()

        times, self._size = self._history.times, pane_size(length_ms)
        keys = times // self._size if self._size < DAY else self._history.days
        self._stops = _batch_ends(times, self._gap_ms) if self._gap_ms else _ends(keys)
        self._starts = np.append(0, self._stops[:-1])
        self._panes, self._times = keys[self._stops - 1], times[self._stops - 1] + self._gap_ms
        self._reach = -(-length_ms // self._size) + 1
        self._block_panes = max(self._reach, _BLOCK_BINS // self._judge.reference.profile.bins.size)
        self._binned = lru_cache(3)(self._bin_block)
        self._scans = lru_cache(2)(self._scan_block)
        self._brief = lru_cache(2 * self._reach)(self._make_brief)

    def play(self, every_look: bool, progress: Callable[[float], None]) -> Iterator[Transition]:
        stride_ms = self._length_ms // (2 if self._simple else 4)
        look = 0 if self._limits else self._stops.size
        while look < self._stops.size:
            last = int(self._times.searchsorted(self._times[look] + stride_ms)) - 1
            last = max(look, last)
            if every_look or not self._passes(look, last):
                for each in range(look, last + 1):
                    yield from self._look(each)
            look = last + 1
            progress(look / self._stops.size)

    def _passes(self, first: int, last: int) -> bool:
        """Whether these looks can change nothing. If so, the memory moves on past them."""
        episodes = self.memory.episodes
        if any(each.calm_ms or not each.raised for each in episodes):
            return False
        stop, now_ms = int(self._stops[last]), int(self._times[last])
        if self._gap_ms or self._dated(stop) or (self._scanned and self._scans_show(first, last)):
            return False
        if self._simple and not episodes and self._most_held(first, last) < FEWEST_FAULTS:
            return True
        if first == last:
            return False
        window, after = self._decide(stop, now_ms)
        unchanged = _standing(after) == _standing(self.memory)
        if not unchanged or self._judge.near(window, self._length_ms, after):
            return False
        self.memory = after
        return True

    def _most_held(self, first: int, last: int) -> int:
        panes = self._panes[first : last + 1]
        starts = self._starts[self._panes.searchsorted(panes - self._reach, "right")]
        return int((self._stops[first : last + 1] - starts).max())

    def _look(self, look: int) -> Iterator[Transition]:
        """An alert that is waiting out its `for` may be raised before the next event comes."""
        stop, now_ms = int(self._stops[look]), int(self._times[look])
        next_ms = self._history.times[stop] if stop < self._history.times.size else np.inf
        while now_ms < next_ms or now_ms == self._times[look]:
            window, after = self._decide(stop, now_ms)
            before, self.memory = self.memory, after
            if _standing(before) != _standing(after):
                yield from self._transitions(window, before, now_ms)
            due = [at for at in self._judge.due(self._name, after) if at > now_ms]
            if not due:
                return
            now_ms = min(due)

    def _decide(self, stop: int, now_ms: int) -> tuple[Window, Memory]:
        window = self.window(stop, now_ms, self._scanned)
        shortest = self._shortest

        def latest() -> Window:
            return shortest.window(stop, now_ms, scanned=False) if shortest else window

        return window, self._judge.decide(window, latest, self._length_ms, self.memory, now_ms)

    def _transitions(self, window: Window, before: Memory, now_ms: int) -> Iterator[Transition]:
        was, now = (
            {(a.feature, a.metric): a for a in self._judge.alerts([window], {self._name: memory})}
            for memory in (before, self.memory)
        )
        for key, alert in (was | now).items():
            old, new = (side[key].level if key in side else 0 for side in (was, now))
            if old != new or was[key].kind != alert.kind:
                yield Transition(now_ms, self._name, *key, alert.kind, old, new, alert.value)

    def _dated(self, stop: int) -> bool:
        """Whether most events of the last two days have a bare date."""
        days, midnights = self._history.days, self._history.midnights_before
        start = int(days.searchsorted(days[stop - 1] - 1))
        return bool(2 * (midnights[stop] - midnights[start]) > stop - start)

    def window(self, stop: int, now_ms: int, scanned: bool) -> Window:
        """As it stood at that time, when the first `stop` events had come."""
        history, times = self._history, self._history.times
        end = int(times[stop - 1]) if self._gap_ms else now_ms
        span = self._ladder.span(self._length_ms, end, bool(self._gap_ms) or self._dated(stop))
        if self._gap_ms:
            hours = np.arange(
                span.start - LONGEST_BATCH, span.start + LONGEST_BATCH + 2 * HOUR, HOUR
            )
            bounds = np.minimum(times.searchsorted(hours // HOUR * HOUR), stop)
            events = zip((hours // HOUR).tolist(), np.diff(bounds).tolist(), strict=False)
            span = whole_batches(span, dict(events))
        start = min(int(times.searchsorted(span.start)), stop)
        briefs = self._briefs(span, start, stop) if scanned else ()
        timeline = Timeline(span, briefs, span.first, version=stop, scanned=scanned)
        return measure(self._judge.reference, self._name, history.counts(start, stop), timeline)

    def _briefs(self, span: Span, start: int, stop: int) -> tuple[Brief, ...]:
        if span.size_ms == self._size:
            return tuple(map(self._brief, range(*self._stops.searchsorted([start, stop], "right"))))
        history = self._history  # whole days, in place of the window's own panes
        bounds = np.minimum(history.days.searchsorted(np.arange(span.first, span.last + 2)), stop)
        days = zip(
            range(span.first, span.last + 1), bounds.tolist(), bounds[1:].tolist(), strict=False
        )
        return tuple(
            Brief.of(history.grid, day, history.counts(a, b)) for day, a, b in days if b > a
        )

    def _bin_block(self, block: int) -> tuple[Ints, Ints, list[Hashes]]:
        first = block * self._block_panes
        stops = self._stops[first : first + self._block_panes]
        return self._history.binned(np.append(self._starts[first], stops))

    def _make_brief(self, look: int) -> Brief:
        block, at = divmod(look, self._block_panes)
        bins, faults, loans = self._binned(block)
        index, events = int(self._panes[look]), loans[at].size
        return Brief(index, events, bins[at], faults[at], Loans.of(loans[at]))

    def _scan_block(self, block: int) -> dict[str, Scan]:
        blocks = [self._binned(each) for each in range(max(block - 1, 0), block + 1)]
        bins = np.concatenate([each[0] for each in blocks])
        faults = np.concatenate([each[1] for each in blocks])
        first, earlier = block * self._block_panes, len(bins) - len(blocks[-1][0])
        panes = self._panes[first - earlier : first + self._block_panes]
        return scan_each_pane(self._judge.reference, self._reach, panes, bins, faults, earlier)

    def _scans_show(self, first: int, last: int) -> bool:
        """Whether a scan would raise an alert at one of these looks, or fail to hold one."""
        size = self._block_panes
        for block in range(first // size, last // size + 1):
            looks = slice(max(first - block * size, 0), last + 1 - block * size)
            for metric, found in self._scans(block).items():
                if metric in self._limits:
                    limits: Floats = self._limits[metric].thresholds
                    raises = found.value[looks].max(axis=0) > limits
                    fails = found.lingering[looks].min(axis=0) <= HOLDING_LEVEL * limits
                    if np.where(self._judge.opened(self.memory, metric), fails, raises).any():
                        return True
        return False


def _standing(memory: Memory) -> set[tuple[str, str, str, str, bool, int]]:
    return {(e.feature, e.metric, e.tier, e.kind, e.raised, e.calm_ms) for e in memory.episodes}
