"""Reduce each prediction to what must be kept until its outcome is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.values.arrays import Columnar, Floats, Ints
from streamdrift.core.values.loans import Hashes
from streamdrift.core.values.times import local_days

# The outcome of a prediction. IN_DEFAULT means that the loan was already bad when it was scored.
GOOD, BAD, UNLABELLED, IN_DEFAULT = range(4)
# These two count as good. The loan defaulted within a tenth of a horizon, or within a whole one,
# after the horizon had ended. They show whether the horizon misses the defaults that it is for.
BAD_JUST_AFTER, BAD_LATER = 4, 5
JUST_AFTER_SHARE = 0.1
OutcomeCodes = NDArray[np.uint8]


@dataclass(frozen=True)
class Predictions(Columnar):
    """Predictions as columns. Every array but `bins` has shape (predictions,)."""

    loans: Hashes
    times: Ints
    scores: NDArray[np.float32]  # NaN where it is not an ordinary value, or there is no score
    score_cells: NDArray[np.uint16]
    bins: NDArray[np.uint8 | np.uint16]  # (features, predictions): the PSI bin of each value

    @classmethod
    def of(cls, reference: CompiledBaseline, batch: EventBatch, times: Ints) -> Self:
        layout, row = reference.layout, reference.score_row
        scores, cells = np.full(len(batch), np.nan, np.float32), np.zeros(len(batch), np.uint16)
        if row is not None:
            index = int(layout.numeric_rows.searchsorted(row))
            cells[:] = layout.upper[index].searchsorted(_sortable(batch.numbers[index]))
            with np.errstate(over="ignore"):
                scores[:] = np.where(layout.ordinary[index, cells], batch.numbers[index], np.nan)
        return cls(batch.loans, times, scores, cells, _bins(layout, batch))

    def by_day(self, zone: tzinfo) -> Iterator[tuple[int, Self]]:
        days, _ = local_days(self.times, zone)
        return ((day, self.where(days == day)) for day in np.unique(days).tolist())


def _sortable(numbers: Floats) -> Floats:
    """Replace -inf by +inf. Both mean invalid, and the cell for that lies at the upper end."""
    lowest = numbers == -np.inf
    return np.where(lowest, np.inf, numbers) if lowest.any() else numbers


def _bins(layout: HistogramLayout, batch: EventBatch) -> NDArray[np.uint8 | np.uint16]:
    """Return each event's bin for each feature, of shape (features, events).

    Neighbouring cells of a numeric feature mostly share a bin. Comparing each value with the dozen
    cuts at which the bin changes is far quicker than finding its cell. For example:

        cell            0   1   2   3   4     invalid   missing
        upper end       10  20  30  40  max   inf       NaN
        bin             0   0   1   1   2     4         3

    The runs of cells in one bin end at NaN, inf, max, 40 and 20, last run first, and their bins are
    3, 4, 2, 1 and 0. The value 25 is at or below three of those ends, and entry 3 of that list is
    bin 1. A missing value is at or below none, and entry 0 is the bin for missing values.
    """
    bin_of_cell = layout.bins.bin_of_cell
    bins = np.empty((len(bin_of_cell), len(batch)), np.min_scalar_type(bin_of_cell.max()))
    for row, cells in zip(layout.categorical_rows, batch.categories, strict=True):
        bin_of_cell[row].astype(bins.dtype).take(cells, out=bins[row], mode="clip")
    for row, upper, numbers in zip(layout.numeric_rows, layout.upper, batch.numbers, strict=True):
        ends = np.flatnonzero(np.diff(bin_of_cell[row], append=-2))[::-1]  # no cell has bin -2
        within = _sortable(numbers) <= upper[ends, None]  # (runs, events)
        runs_above = within.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(ends.size))
        bin_of_cell[row, ends].astype(bins.dtype).take(runs_above, out=bins[row], mode="clip")
    return bins
