"""Predictions counted by what became of them. Like all counts, these merge by addition."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.arrays import Floats, Ints
from streamdrift.core.drift.reference import Reference
from streamdrift.core.loans import Loans
from streamdrift.core.outcomes.predictions import (
    BAD,
    BAD_JUST_AFTER,
    BAD_LATER,
    GOOD,
    Fates,
    Predictions,
)


@dataclass(frozen=True)
class Outcomes:
    """Every field is an array or a sketch of loans.

    After `fates`, only predictions that turned out good or bad are counted.
    """

    fates: Ints  # predictions by fate
    bad_loans: Loans
    cells: Ints  # good and bad x the score's cells
    sums: Floats  # of the scores in those cells, held to 0..1: only probabilities use them
    squares: Floats  # of the same scores, for good and bad
    bad_bins: Ints  # features x bins
    banded_bins: Ints  # features x score bands x bins, good and bad together
    # The good predictions whose loan defaulted just after the horizon, and later; and those loans.
    late: Ints
    late_loans: Loans

    @classmethod
    def of(cls, reference: Reference, predictions: Predictions, fates: Fates) -> Self:
        grid, scale = reference.grid, reference.scale
        late = np.array([fates == BAD_JUST_AFTER, fates == BAD_LATER])
        fates = np.where(late.any(axis=0), GOOD, fates)
        known, bad = np.flatnonzero((fates == GOOD) | (fates == BAD)), np.flatnonzero(fates == BAD)
        sides, cells = fates[known].astype(np.int64), predictions.score_cells[known]
        slots = sides * grid.width + cells
        scores = np.nan_to_num(predictions.scores[known].astype(np.float64).clip(0, 1))
        bins, bands = int(grid.bins.bin_of_cell.max()) + 1, len(scale.labels) + 1 if scale else 1
        band_slots = scale.band_of_cell[cells] * bins if scale else 0
        banded = [
            np.bincount(row[known] + band_slots, None, bands * bins) for row in predictions.bins
        ]
        return cls(
            fates=np.bincount(fates, minlength=4),
            bad_loans=Loans.of(predictions.loans[bad]),
            cells=np.bincount(slots, minlength=2 * grid.width).reshape(2, -1),
            sums=np.bincount(slots, scores, 2 * grid.width).reshape(2, -1).astype(np.float64),
            squares=np.bincount(sides, scores**2, 2).astype(np.float64),
            bad_bins=np.array([np.bincount(row[bad], minlength=bins) for row in predictions.bins]),
            banded_bins=np.array(banded).reshape(-1, bands, bins),
            late=late.sum(axis=1),
            late_loans=Loans.of(predictions.loans[late.any(axis=0)]),
        )

    def __add__(self, other: "Outcomes") -> "Outcomes":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Outcomes(*(ours + theirs for ours, theirs in pairs))
