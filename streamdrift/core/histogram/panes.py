"""Panes: the slices of time that hold counts, and the windows that are made of them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import tzinfo
from itertools import pairwise

import numpy as np

from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.summary import EventBatch, Summary
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.times import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    day_start,
    local_day,
    local_days,
)

SIZES = (SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, DAY)
MIN_PANES = 24
MAX_BATCH_MS = 12 * HOUR

# Each size is kept for the longest window that could use it, so editing windows deletes nothing.
_KEPT = {size: MIN_PANES * coarser // size for size, coarser in pairwise(SIZES)}
_SLICE_EVENTS = 8192  # counted at once; more would take memory and save little
_EXPIRED = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Pane:
    """The summary of the events in one slice of time, which starts at `index * size_ms`."""

    size_ms: int
    index: int  # panes since 1970; for days, the local date's number
    counts: Summary


@dataclass(frozen=True)
class PaneRange:
    """The run of panes that a window holds at one moment."""

    size_ms: int
    first: int
    last: int
    end: int  # the instant at which the window ends, which may lie inside its last pane
    zone: tzinfo

    @property
    def start(self) -> int:
        return self.start_of(self.first)

    def start_of(self, index: int) -> int:
        return index * self.size_ms if self.size_ms < DAY else day_start(index, self.zone)


def pane_size(window_ms: int) -> int:
    """Return the coarsest size that cuts a window into enough panes."""
    return max((size for size in SIZES if size * MIN_PANES <= window_ms), default=SECOND)


class PaneSchedule:
    """The pane sizes that one model's windows need. Days are always kept: they are its history."""

    def __init__(
        self, windows_ms: Iterable[int], history_ms: int, zone: tzinfo, batches: bool = False
    ) -> None:
        windows = list(windows_ms)
        self.sizes = [HOUR, DAY] if batches else sorted({DAY, *map(pane_size, windows)})
        self.zone = zone
        self._kept = {**_KEPT, DAY: math.ceil(max(history_ms, *windows) / DAY)}
        if batches:  # `whole_batches` needs the hours before the longest window's first midnight
            self._kept[HOUR] = max(_KEPT[HOUR], (max(windows) + 2 * DAY) // HOUR)

    def index(self, size_ms: int, instant: int) -> int:
        return instant // size_ms if size_ms < DAY else local_day(instant, self.zone)

    def oldest(self, newest: int) -> dict[int, int]:
        """Return, for each size, the first pane that has not expired."""
        return {size: self.index(size, newest) - kept for size, kept in self._kept.items()}

    def history_start(self, newest: int) -> int:
        return day_start(self.oldest(newest)[DAY], self.zone)

    def span(self, window_ms: int, end: int, whole_days: bool) -> PaneRange:
        """Return a window's complete panes and the open one or, in whole days, just its dates."""
        size = DAY if whole_days else pane_size(window_ms)
        last = self.index(size, end)
        panes = math.ceil(window_ms / size)
        first = last - panes + 1 if whole_days else last - panes
        return PaneRange(
            size, first, last, day_start(last + 1, self.zone) if whole_days else end, self.zone
        )

    def split(
        self, layout: HistogramLayout, batch: EventBatch, times: Ints, newest: int
    ) -> Iterator[Pane]:
        """Count a batch into every pane that has not expired.

        Each event is counted once, and the result added to a pane of each size. Panes are built
        one at a time, because a backfill batch can span years.
        """
        if not times.size:
            return
        days, at_midnight = local_days(times, self.zone)
        oldest = self.oldest(newest)
        indices = np.array([times // size if size < DAY else days for size in self.sizes])
        indices[indices < [[oldest[size]] for size in self.sizes]] = _EXPIRED
        if (indices[:, 1:] < indices[:, :-1]).any():
            order = np.argsort(times, kind="stable")
            batch, indices, at_midnight = batch.take(order), indices[:, order], at_midnight[order]
        changes = np.flatnonzero((indices[:, 1:] != indices[:, :-1]).any(axis=0)) + 1
        starts = np.union1d(changes, np.arange(0, times.size, _SLICE_EVENTS))

        building: dict[int, Pane] = {}
        for start, stop in pairwise([*starts.tolist(), times.size]):
            places = zip(self.sizes, indices[:, start].tolist(), strict=True)
            if not (live := [(size, index) for size, index in places if index != _EXPIRED]):
                continue
            counts = layout.count(batch.between(start, stop))
            counts = replace(counts, at_midnight=int(at_midnight[start:stop].sum()))
            for size, index in live:
                pane = building.get(size)
                if pane and pane.index == index:
                    building[size] = Pane(size, index, pane.counts + counts)
                    continue
                if pane:
                    yield pane
                building[size] = Pane(size, index, counts)
        yield from building.values()
