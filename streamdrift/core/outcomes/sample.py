"""Labelled loans as one side of a comparison: a cohort's, or the baseline's own."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.predictions import BAD
from streamdrift.core.values.arrays import Floats, Ints

_ALL_DISTINCT = 0.93  # a share of distinct loans within three standard errors of the sketch from 1


@dataclass(frozen=True)
class LabelledSample:
    """In `cells`, `sums` and `bins`, the first axis is good and bad."""

    cells: Ints
    sums: Floats  # of the scores
    squares: float
    bins: Ints
    banded_bins: Ints | None  # a baseline of format 1 has none
    distinct: float  # bad loans per bad row

    @classmethod
    def of(cls, outcomes: OutcomeCounts) -> Self:
        bad, banded = outcomes.bad_bins, outcomes.banded_bins
        distinct = outcomes.bad_loans.share_of(int(outcomes.outcome_codes[BAD]))
        return cls(
            cells=outcomes.cells,
            sums=outcomes.sums,
            squares=float(outcomes.squares.sum()),
            bins=np.array([banded.sum(axis=1) - bad, bad]),
            banded_bins=banded,
            distinct=1.0 if distinct > _ALL_DISTINCT else distinct,
        )

    @classmethod
    def of_baseline(cls, reference: CompiledBaseline) -> Self | None:
        if (sides := reference.labelled) is None:
            return None
        layout, row = reference.layout, reference.score_row
        cells = np.array([side.cells[row or 0] for side in sides])
        sums, squares = np.zeros(cells.shape), 0.0
        if reference.score_bands and reference.score_bands.is_probability:
            at = layout.numeric_rows.searchsorted(row or 0)
            anchor, offsets = layout.anchor[at] * layout.ordinary[at], [s.sums[at] for s in sides]
            sums = cells * anchor + offsets
            squares = (anchor * (sums + offsets)).sum() + sum(s.squares[at] for s in sides)
        bins = np.array([layout.bins(side.cells) for side in sides])
        distinct = (reference.baseline.bad_loans or cells[BAD].sum()) / cells[BAD].sum()
        return cls(cells, sums, squares, bins, reference.banded_bins, float(distinct))

    @property
    def loans(self) -> Ints:
        """About how many different loans are good, and how many bad."""
        return np.array(np.rint(self.cells.sum(axis=1) * self.distinct), np.int64)

    @property
    def weight(self) -> float:
        """What one row is worth as independent evidence.

        A bad loan shows in k rows on average, but some loans in one row and some in many, and
        the latter weigh more. With numbers spread evenly from 1 to 2k - 1, Kish's design effect
        is (4k - 1)/3.
        """
        return 3 * self.distinct / (4 - self.distinct)
