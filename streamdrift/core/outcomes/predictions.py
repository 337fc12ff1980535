"""What is kept of each prediction until its outcome is known."""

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

# What became of a prediction.
GOOD, BAD, UNLABELLED, IN_DEFAULT = range(4)
# These two count as good. The loan defaulted within a tenth of a horizon, or within a whole one,
# after the horizon had ended. They show whether the horizon misses the defaults that it is for.
BAD_JUST_AFTER, BAD_LATER = 4, 5
JUST_AFTER_SHARE = 0.1
OutcomeCodes = NDArray[np.uint8]


@dataclass(frozen=True)
class Predictions(Columnar):
    """Predictions as columns."""

    loans: Hashes
    times: Ints
    scores: NDArray[np.float32]  # NaN where it is not an ordinary value, or there is no score
    score_cells: NDArray[np.uint16]
    bins: NDArray[np.uint8 | np.uint16]  # a row for each feature

    @classmethod
    def of(cls, reference: CompiledBaseline, batch: EventBatch, times: Ints) -> Self:
        layout, row = reference.layout, reference.score_row
        scores, cells = np.full(len(batch), np.nan, np.float32), np.zeros(len(batch), np.uint16)
        if row is not None:
            at = int(layout.numeric_rows.searchsorted(row))
            cells[:] = layout.upper[at].searchsorted(_sortable(batch.numbers[at]))
            with np.errstate(over="ignore"):
                scores[:] = np.where(layout.ordinary[at, cells], batch.numbers[at], np.nan)
        return cls(batch.loans, times, scores, cells, _bins(layout, batch))

    def by_day(self, zone: tzinfo) -> Iterator[tuple[int, Self]]:
        days, _ = local_days(self.times, zone)
        return ((day, self.where(days == day)) for day in np.unique(days).tolist())


def _sortable(numbers: Floats) -> Floats:
    lowest = numbers == -np.inf
    return np.where(lowest, np.inf, numbers) if lowest.any() else numbers


def _bins(layout: HistogramLayout, batch: EventBatch) -> NDArray[np.uint8 | np.uint16]:
    """Comparing with the dozen cuts at which the bin changes is far quicker than finding cells."""
    table = layout.bins.bin_of_cell
    bins = np.empty((len(table), len(batch)), np.min_scalar_type(table.max()))
    for row, cells in zip(layout.categorical_rows, batch.categories, strict=True):
        table[row].astype(bins.dtype).take(cells, out=bins[row], mode="clip")
    for row, upper, numbers in zip(layout.numeric_rows, layout.upper, batch.numbers, strict=True):
        ends = np.flatnonzero(np.diff(table[row], append=-2))[::-1]  # of runs of cells in one bin
        within = _sortable(numbers) <= upper[ends, None]  # never, for a missing value
        runs_above = within.view(np.uint8).sum(axis=0, dtype=np.min_scalar_type(ends.size))
        table[row, ends].astype(bins.dtype).take(runs_above, out=bins[row], mode="clip")
    return bins
