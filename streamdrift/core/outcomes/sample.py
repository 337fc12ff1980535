"""Give a cohort's labelled loans and the baseline's one form, so that they can be compared."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.predictions import BAD
from streamdrift.core.values.arrays import Floats, Ints

# A larger share of distinct loans is within three of the sketch's standard errors of 1.
_MAX_SHARE_WITH_REPEATS = 0.93


@dataclass(frozen=True)
class LabelledSample:
    """Counts of labelled rows. An axis of length 2 holds the good ones and then the bad ones."""

    cells: Ints  # (2, cells), by the score's cell
    sums: Floats  # (2, cells), of the scores
    squares: float  # the sum of all squared scores
    bins: Ints  # (2, features, bins)
    banded_bins: Ints | None  # (features, score bands, bins); a baseline of format 1 has none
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
            distinct=1.0 if distinct > _MAX_SHARE_WITH_REPEATS else distinct,
        )

    @classmethod
    def of_baseline(cls, reference: CompiledBaseline) -> Self | None:
        """Return the baseline's own labelled rows, or None if it has no label."""
        sides = reference.labelled
        if sides is None:
            return None
        layout, row = reference.layout, reference.score_row
        cells = np.array([side.cells[row or 0] for side in sides])
        sums, squares = np.zeros(cells.shape), 0.0
        if reference.score_bands and reference.score_bands.is_probability:
            # The baseline measures its sums from each cell's anchor, and a sample from zero.
            at = layout.numeric_rows.searchsorted(row or 0)
            anchor = layout.anchor[at] * layout.ordinary[at]
            offsets = [side.histograms.sums[at] for side in sides]
            sums = cells * anchor + offsets
            squares = (anchor * (sums + offsets)).sum() + sum(
                s.histograms.squares[at] for s in sides
            )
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
