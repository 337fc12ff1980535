"""Looking along a window's panes: for a sudden break, for when it began, and for the trend."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from streamdrift.core.arrays import Floats, Ints
from streamdrift.core.counts import Counts
from streamdrift.core.drift import psi_by_bin
from streamdrift.core.grid import Grid
from streamdrift.core.loans import Loans
from streamdrift.core.panes import Span
from streamdrift.core.reference import Reference
from streamdrift.core.significance import FALSE_ALARMS, FEWEST_FAULTS, HOLDING_ALPHA, GTest, surplus

SCANS = ("recent_psi", "recent_fault")

TOLERATED_PSI = 0.125
TREND_WINDOWS = 6
TREND_POINTS = 30


@dataclass(frozen=True)
class Brief:
    """A pane, or a run of them, reduced from cells to bins."""

    index: int
    events: int
    bins: Ints
    faults: Ints  # for each feature: sound, faulty
    loans: Loans

    @classmethod
    def of(cls, grid: Grid, index: int, counts: Counts) -> Self:
        cells = counts.cells
        return cls(index, counts.events, grid.bins(cells), grid.faults(cells), counts.loans)

    def __add__(self, earlier: "Brief") -> "Brief":
        return Brief(
            earlier.index,
            self.events + earlier.events,
            self.bins + earlier.bins,
            self.faults + earlier.faults,
            self.loans + earlier.loans,
        )


@dataclass(frozen=True)
class Scan:
    value: Floats  # the largest PSI among the stretches that are significant; else 0
    lingering: Floats  # the same by the laxer test that keeps an alert open


def scan(reference: Reference, span: Span, briefs: Sequence[Brief]) -> dict[str, Scan]:
    """Test the last 1, 2, 4, ... panes, and the whole window. `briefs` are oldest first."""
    panes = span.last - span.first + 1
    lengths = [2**power for power in range((panes - 1).bit_length())] + [panes]
    inside = [brief for brief in reversed(briefs) if brief.index >= span.first]
    reaches = {sum(span.last - brief.index < length for brief in inside) for length in lengths}
    stretches = [total for held, total in enumerate(accumulate(inside), 1) if held in reaches]
    if not stretches:
        return {}
    alpha = FALSE_ALARMS / (max(len(reference.reported), 1) * panes * len(lengths))
    weights = np.array([each.loans.share_of(each.events) for each in stretches])[:, None, None]

    def largest(counts: Ints, expected: Ints, psi: Floats) -> Scan:
        test = GTest.of(counts * weights, expected * reference.profile.weight)
        passes = (test.rejects(alpha, TOLERATED_PSI), test.rejects(HOLDING_ALPHA))
        return Scan(*(np.where(passed, psi, 0).max(axis=0) for passed in passes))

    bins = np.array([each.bins for each in stretches])
    faults, usual = np.array([each.faults for each in stretches]), reference.expected_faults
    enough = np.abs(surplus(faults, usual)) >= FEWEST_FAULTS
    fault_psi = psi_by_bin(faults, usual).sum(axis=-1) * enough
    bin_psi = psi_by_bin(bins, reference.profile.bins).sum(axis=-1)
    return {
        "recent_psi": largest(bins, reference.expected_bins, bin_psi),
        "recent_fault": largest(faults, usual, fault_psi),
    }


def onset(reference: Reference, briefs: Sequence[Brief], metric: str, row: int) -> int:
    """The pane in which a break began: the start of the most recent stretch with the largest G."""
    faults = metric == "recent_fault"
    counts = np.cumsum([(b.faults if faults else b.bins)[row] for b in reversed(briefs)], axis=0)
    expected = (reference.expected_faults if faults else reference.expected_bins)[row]
    test = GTest.of(counts.astype(np.float64), expected.astype(np.float64))
    return briefs[-1 - int(test.statistic.argmax())].index


def trend(
    reference: Reference, span: Span, briefs: Sequence[Brief], oldest: int
) -> tuple[Ints, Floats]:
    """The window's PSI as it stood at earlier panes, back to where panes are kept from `oldest`.

    Returns those panes, and a row of PSI for each.
    """
    length = span.last - span.first + 1
    earliest = min(span.last, max(oldest + length - 1, briefs[0].index if briefs else span.last))
    step = max(1, -((earliest - span.last) // TREND_POINTS))
    ends = np.arange(span.last, earliest - 1, -step)[::-1]

    indices = np.array([brief.index for brief in briefs], dtype=np.int64)
    stops, starts = (indices.searchsorted(at, "right").tolist() for at in (ends, ends - length))
    running = {0: np.zeros_like(reference.profile.bins)}
    for before, cut in pairwise(sorted({0, *starts, *stops})):
        running[cut] = sum((brief.bins for brief in briefs[before:cut]), running[before])
    counts = np.array([running[b] - running[a] for a, b in zip(starts, stops, strict=True)])
    return ends, psi_by_bin(counts, reference.profile.bins).sum(axis=-1)
