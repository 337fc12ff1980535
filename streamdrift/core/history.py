"""Past events in order of time, with the counts of any run of them."""

from collections.abc import Callable, Iterator
from datetime import tzinfo
from functools import lru_cache
from itertools import pairwise

import numpy as np

from streamdrift.core.arrays import Ints
from streamdrift.core.counts import Batch, Counts
from streamdrift.core.grid import Grid
from streamdrift.core.loans import Hashes
from streamdrift.core.times import local_days

_BLOCK_EVENTS = 1024
_FAN_OUT = 4


class History:
    """Events are named by position. `page` gives them `page_events` at a time."""

    def __init__(
        self, grid: Grid, times: Ints, zone: tzinfo, page: Callable[[int], Batch], page_events: int
    ) -> None:
        self.grid, self.times, self._page_events = grid, times, page_events
        self.days, at_midnight = local_days(times, zone)
        self.midnights_before = np.concatenate([[0], at_midnight.cumsum()])
        self._page = lru_cache(4)(page)  # both ends of two windows
        self._block = lru_cache(96)(self._count_block)

    def pieces(self, start: int, stop: int) -> Iterator[Batch]:
        size = self._page_events
        for page in range(start // size, -(-stop // size)):
            yield self._page(page).between(max(start - page * size, 0), stop - page * size)

    def counts(self, start: int, stop: int) -> Counts:
        """A long run is a few aligned blocks, whose counts are kept, and two short ends."""
        if stop - start < 2 * _BLOCK_EVENTS:
            pieces = [self.grid.count(each) for each in self.pieces(start, stop) if len(each)]
            return sum(pieces[1:], pieces[0]) if pieces else self.grid.empty()
        size = _BLOCK_EVENTS
        while -(-start // (size * _FAN_OUT)) < stop // (size * _FAN_OUT):
            size *= _FAN_OUT
        first, last = -(-start // size), stop // size
        ends = self.counts(start, first * size) + self.counts(last * size, stop)
        return sum((self._block(size, at) for at in range(first, last)), ends)

    def _count_block(self, size: int, at: int) -> Counts:
        if size == _BLOCK_EVENTS:
            return self.counts(at * size, (at + 1) * size)
        parts = [self._block(size // _FAN_OUT, at * _FAN_OUT + part) for part in range(_FAN_OUT)]
        return sum(parts[1:], parts[0])

    def binned(self, bounds: Ints) -> tuple[Ints, Ints, list[Hashes]]:
        """Bins, faults and loans of the runs between `bounds`: far quicker for many short runs."""
        grid, runs, at = self.grid, bounds.size - 1, int(bounds[0])
        features = len(grid.features)
        tables = (grid.bins.bin_of_cell, grid.faults.bin_of_cell)
        totals = [np.zeros((runs, features, w), np.int64) for w in (tables[0].max() + 1, 2)]
        loans = []
        for batch in self.pieces(at, int(bounds[-1])):
            run = bounds.searchsorted(np.arange(at, at + len(batch)), "right") - 1
            rows = np.arange(features)[:, None]
            cells, slots = grid.cells_of(batch) + rows * grid.width, run * features + rows
            for table, total in zip(tables, totals, strict=True):
                places = slots * total.shape[2] + table.ravel()[cells]
                total += np.bincount(places.ravel(), minlength=total.size).reshape(total.shape)
            loans.append(batch.loans)
            at += len(batch)
        ids = np.concatenate(loans)
        return totals[0], totals[1], [ids[a:b] for a, b in pairwise((bounds - bounds[0]).tolist())]
