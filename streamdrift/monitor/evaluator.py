"""From the store to measured windows."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

from streamdrift.config.fields import Duration
from streamdrift.core.drift.scans import TREND_WINDOWS, BinnedPane
from streamdrift.core.drift.window import Timeline, Window, measure
from streamdrift.core.histogram.panes import LONGEST_BATCH, PaneRange, whole_batches
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.values.times import DAY, HOUR
from streamdrift.models import ConfiguredModel
from streamdrift.store.panes import PaneReader, PaneStore, StreamProgress

BLOCK_PANES = 12

T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    windows: tuple[Window, ...]
    whole_days: bool
    progress: StreamProgress | None = None
    stream_ms: int = 0  # the newest event's time, plus the time since it came


class _Reused(Generic[T]):
    """Holds what one refresh used, for the next."""

    def __init__(self) -> None:
        self._used: dict[Hashable, T] = {}
        self._earlier: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[..., T], *arguments: object) -> T:
        if key not in self._used:
            self._used[key] = self._earlier.pop(key) if key in self._earlier else make(*arguments)
        return self._used[key]

    def end_refresh(self) -> None:
        self._earlier, self._used = self._used, {}


class Evaluator:
    """Keeps sums of blocks of panes and each pane's bins, never the panes themselves.

    A refresh reads only what changed: as a rule the newest pane, and now and then the block at
    either end of a window. No sum is subtracted, so what leaves a window leaves no trace.
    """

    def __init__(self, model: ConfiguredModel, stream: PaneStore) -> None:
        self._model, self._stream = model, stream
        self._schedule, self._layout = model.schedule, model.reference.layout
        self._batches = model.config.batch_gap is not None
        self._blocks = _Reused[Summary]()
        self._binned_panes = _Reused[BinnedPane]()

    def step(self, caught_up_ms: int | None) -> Reading:
        try:
            with self._stream.view() as view:
                return self._read(view, caught_up_ms)
        finally:
            self._blocks.end_refresh()
            self._binned_panes.end_refresh()

    def nothing(self) -> Reading:
        reference, lengths = self._model.reference, self._model.config.windows
        empty = (measure(reference, each.text, self._layout.empty()) for each in lengths)
        return Reading(tuple(empty), self._batches)

    def _read(self, view: PaneReader, caught_up_ms: int | None) -> Reading:
        lengths, progress = self._model.config.windows, view.progress
        if progress is None:
            return self.nothing()

        # Silence counts only while nothing waits in Kafka: a broker outage empties no window.
        # Nor does a late event end it, or a trickle of retries would refill a dead feed's windows.
        newest = progress.newest_ms
        stream_ms = newest + max(0, (caught_up_ms or 0) - progress.advanced_ms)
        today = self._schedule.index(DAY, newest)
        lately = self._total(view, DAY, today - 1, today)
        whole_days = self._batches or 2 * lately.at_midnight > lately.events
        end = newest if self._batches else stream_ms
        oldest = self._schedule.oldest(newest)
        windows = (self._window(view, each, end, whole_days, oldest) for each in lengths)
        return Reading(tuple(windows), whole_days, progress, stream_ms)

    def _window(
        self, view: PaneReader, length: Duration, end: int, whole_days: bool, oldest: dict[int, int]
    ) -> Window:
        span = self._schedule.span(length.ms, end, whole_days)
        before = (span.start - LONGEST_BATCH) // HOUR
        if self._batches and before >= oldest[HOUR]:
            hours = view.versions(HOUR, before, (span.start + LONGEST_BATCH) // HOUR)
            span = whole_batches(
                span, {b.index: b.events for b in self._binned_panes_of(view, HOUR, hours)}
            )
        counts = self._total(view, span.size_ms, span.first, span.last)
        timeline = self._timeline(view, span, oldest[span.size_ms])
        return measure(self._model.reference, length.text, counts, timeline)

    def _binned_panes_of(
        self, view: PaneReader, size: int, panes: list[tuple[int, int]]
    ) -> tuple[BinnedPane, ...]:
        def binned_pane(index: int) -> BinnedPane:
            return BinnedPane.of(self._layout, index, next(view.counts(size, index, index)))

        return tuple(self._binned_panes.get((size, pane), binned_pane, pane[0]) for pane in panes)

    def _timeline(self, view: PaneReader, span: PaneRange, oldest_kept: int) -> Timeline:
        size = span.size_ms
        oldest = max(oldest_kept, span.first - TREND_WINDOWS * (span.last - span.first + 1))
        panes = view.versions(size, oldest, span.last)
        partial_until = view.partial_until_ms(size)
        return Timeline(
            span=span,
            binned_panes=self._binned_panes_of(view, size, panes),
            oldest=oldest,
            version=max((version for index, version in panes if index >= span.first), default=0),
            partial=partial_until is not None and span.start <= partial_until,
            scanned=not self._batches,
        )

    def _total(self, view: PaneReader, size_ms: int, first: int, last: int) -> Summary:
        def block_of(pane: tuple[int, int]) -> int | None:
            return None if pane[0] == last else pane[0] // BLOCK_PANES

        def add_up(start: int, stop: int) -> Summary:
            stored = view.counts(size_ms, start, stop)
            return sum(stored, next(stored))

        total = self._layout.empty()
        for _, group in groupby(view.versions(size_ms, first, last), block_of):
            panes = tuple(group)
            total += self._blocks.get((size_ms, panes), add_up, panes[0][0], panes[-1][0])
        return total
