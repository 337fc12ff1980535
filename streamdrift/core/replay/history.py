"""Past events in order of time, with the counts of any run of them."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from functools import lru_cache

import numpy as np

from streamdrift.core.evaluation.rows import LabelledEvents
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.values.arrays import Ints, Mask
from streamdrift.core.values.loans import Hashes
from streamdrift.core.values.times import local_days

_BLOCK_EVENTS = 1024
_FAN_OUT = 4


class EventHistory:
    """Events are named by position. `page` gives them `page_events` at a time."""

    def __init__(
        self,
        layout: HistogramLayout,
        times: Ints,
        zone: tzinfo,
        page: Callable[[int], LabelledEvents],
        page_events: int,
    ) -> None:
        self.layout, self.times, self._page_events = layout, times, page_events
        self.days, at_midnight = local_days(times, zone)
        self.bare_before = np.concatenate(
            [[0], at_midnight.cumsum()]
        )  # bare dates before each event
        self._page = lru_cache(4)(page)  # both ends of two windows
        self._block = lru_cache(96)(self._count_block)

    def pieces(self, start: int, stop: int) -> Iterator[LabelledEvents]:
        size = self._page_events
        for page in range(start // size, math.ceil(stop / size)):
            yield self._page(page).between(max(start - page * size, 0), stop - page * size)

    def summary(self, start: int, stop: int) -> Summary:
        """Summarise a run of events. A long one is a few cached blocks and two short ends."""
        if stop - start < 2 * _BLOCK_EVENTS:
            pieces = [
                self.layout.count(each.batch) for each in self.pieces(start, stop) if len(each)
            ]
            return sum(pieces[1:], pieces[0]) if pieces else self.layout.empty()
        size = _BLOCK_EVENTS
        while math.ceil(start / (size * _FAN_OUT)) < stop // (size * _FAN_OUT):
            size *= _FAN_OUT
        first, last = math.ceil(start / size), stop // size
        ends = self.summary(start, first * size) + self.summary(last * size, stop)
        return sum((self._block(size, at) for at in range(first, last)), ends)

    def _count_block(self, size: int, at: int) -> Summary:
        if size == _BLOCK_EVENTS:
            return self.summary(at * size, (at + 1) * size)
        parts = [self._block(size // _FAN_OUT, at * _FAN_OUT + part) for part in range(_FAN_OUT)]
        return sum(parts[1:], parts[0])

    def binned(self, bounds: Ints, marked: Sequence[Mask]) -> tuple[Ints, list[Ints], Hashes]:
        """Count many short runs between `bounds` at once, which is far quicker than one by one.

        Return the events as (runs, features, bins); for each mask of cells, the events in them as
        (runs, features); and every event's loan.
        """
        layout, runs, at = self.layout, bounds.size - 1, int(bounds[0])
        features, table = len(layout.features), layout.bins.bin_of_cell
        width, rows = table.max() + 1, np.arange(features)[:, None]
        any_mark = np.any(marked, axis=0).ravel()
        totals: list[Ints] = []
        loans = []
        for events in self.pieces(at, int(bounds[-1])):
            run = bounds.searchsorted(np.arange(at, at + len(events)), "right") - 1
            at += len(events)
            cells, slots = (
                layout.cells_of(events.batch) + rows * layout.width,
                run * features + rows,
            )
            counted = [
                np.bincount(
                    (slots * width + table.take(cells)).ravel(), None, runs * features * width
                )
            ]
            some = any_mark.take(cells)
            cells, slots = cells[some], slots[some]
            counted += (np.bincount(slots[m.take(cells)], None, runs * features) for m in marked)
            totals = list(map(np.add, totals, counted)) if totals else counted
            loans.append(events.batch.loans)
        bins, *marks = (each.reshape(runs, features, -1) for each in totals)
        return bins, [each[:, :, 0] for each in marks], np.concatenate(loans)
