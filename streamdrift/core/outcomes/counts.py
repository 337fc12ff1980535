"""Predictions counted by what became of them. Like all counts, these merge by addition."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.predictions import (
    BAD,
    BAD_JUST_AFTER,
    BAD_LATER,
    GOOD,
    OutcomeCodes,
    Predictions,
)
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.loans import DistinctLoans


@dataclass(frozen=True)
class OutcomeCounts:
    """What is kept of a set of matured predictions. Every field is an array or a sketch.

    After `outcome_codes`, only predictions that turned out good or bad are counted.
    """

    outcome_codes: Ints  # (4,): the predictions that are good, bad, unlabelled and in default
    bad_loans: DistinctLoans
    cells: Ints  # (2, the score's cells), good and then bad
    sums: Floats  # of the scores in those cells, held to 0..1: only probabilities use them
    squares: Floats  # of the same scores, for good and bad
    bad_bins: Ints  # (features, bins)
    banded_bins: Ints  # (features, score bands, bins), good and bad together
    # The good predictions whose loan defaulted just after the horizon, and later; and those loans.
    late: Ints
    late_loans: DistinctLoans

    @classmethod
    def of(
        cls, reference: CompiledBaseline, predictions: Predictions, outcome_codes: OutcomeCodes
    ) -> Self:
        """Count predictions by their outcomes. One that defaulted after the horizon is good."""
        layout, score_bands = reference.layout, reference.score_bands
        late = np.array([outcome_codes == BAD_JUST_AFTER, outcome_codes == BAD_LATER])
        outcome_codes = np.where(late.any(axis=0), GOOD, outcome_codes)
        known = np.flatnonzero((outcome_codes == GOOD) | (outcome_codes == BAD))
        bad = np.flatnonzero(outcome_codes == BAD)
        sides, cells = outcome_codes[known].astype(np.int64), predictions.score_cells[known]
        slots = sides * layout.width + cells
        scores = np.nan_to_num(predictions.scores[known].astype(np.float64).clip(0, 1))
        bins = int(layout.bins.bin_of_cell.max()) + 1
        bands = len(score_bands.labels) + 1 if score_bands else 1
        band_slots = score_bands.band_of_cell[cells] * bins if score_bands else 0
        banded = [
            np.bincount(row[known] + band_slots, None, bands * bins) for row in predictions.bins
        ]
        return cls(
            outcome_codes=np.bincount(outcome_codes, minlength=4),
            bad_loans=DistinctLoans.of(predictions.loans[bad]),
            cells=np.bincount(slots, minlength=2 * layout.width).reshape(2, -1),
            sums=np.bincount(slots, scores, 2 * layout.width).reshape(2, -1).astype(np.float64),
            squares=np.bincount(sides, scores**2, 2).astype(np.float64),
            bad_bins=np.array([np.bincount(row[bad], minlength=bins) for row in predictions.bins]),
            banded_bins=np.array(banded).reshape(-1, bands, bins),
            late=late.sum(axis=1),
            late_loans=DistinctLoans.of(predictions.loans[late.any(axis=0)]),
        )

    def __add__(self, other: "OutcomeCounts") -> "OutcomeCounts":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return OutcomeCounts(*(ours + theirs for ours, theirs in pairs))


def sum_outcomes(parts: Iterable[OutcomeCounts | None]) -> OutcomeCounts | None:
    """Add up the parts that have outcomes. Return None if none has."""
    given = filter(None, parts)
    first = next(given, None)
    return first and sum(given, first)
