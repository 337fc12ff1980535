"""What is kept of each prediction until its outcome is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.core.arrays import Ints
from streamdrift.core.counts import Batch
from streamdrift.core.loans import Hashes
from streamdrift.core.reference import Reference

# What became of a prediction.
GOOD, BAD, UNLABELLED, IN_DEFAULT = range(4)
Fates = NDArray[np.uint8]


@dataclass(frozen=True)
class Predictions:
    """In each array, the last axis is events."""

    loans: Hashes
    times: Ints
    scores: NDArray[np.float32]  # NaN where it is not an ordinary value, or there is no score
    score_cells: NDArray[np.uint16]
    bins: NDArray[np.uint8 | np.uint16]  # a row for each feature

    @classmethod
    def of(cls, reference: Reference, batch: Batch, times: Ints) -> Self:
        grid, row = reference.grid, reference.score_row
        cells = grid.cells_of(batch)
        bins = np.take_along_axis(grid.bins.bin_of_cell, cells, axis=1)
        scores = np.full(len(batch), np.nan, np.float32)
        if row is not None:
            at = grid.numeric_rows.searchsorted(row)
            with np.errstate(over="ignore"):
                scores[:] = np.where(grid.ordinary[at, cells[row]], batch.numbers[at], np.nan)
        narrow = np.min_scalar_type(grid.bins.bin_of_cell.max())
        return cls(
            batch.loans, times, scores, cells[row or 0].astype(np.uint16), bins.astype(narrow)
        )

    def __len__(self) -> int:
        return self.loans.size

    def take(self, events: Ints) -> "Predictions":
        return Predictions(*(array.take(events, axis=-1) for array in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in columns))
