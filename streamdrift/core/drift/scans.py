"""Looking along a window's panes: for a sudden break, for when it began, and for the trend."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from streamdrift.core.arrays import Floats, Ints
from streamdrift.core.counting.counts import Counts
from streamdrift.core.counting.grid import Grid
from streamdrift.core.counting.panes import Span
from streamdrift.core.drift.reference import Reference
from streamdrift.core.drift.significance import (
    FALSE_ALARMS,
    FEWEST_FAULTS,
    HOLDING_ALPHA,
    GTest,
    surplus,
)
from streamdrift.core.drift.statistics import psi_by_bin
from streamdrift.core.loans import Loans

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

    @classmethod
    def join(cls, briefs: Sequence["Brief"]) -> "Brief":
        """From the latest back."""
        return cls(
            briefs[-1].index,
            sum(each.events for each in briefs),
            np.sum([each.bins for each in briefs], axis=0),
            np.sum([each.faults for each in briefs], axis=0),
            Loans.join([each.loans for each in briefs]),
        )

    def __add__(self, earlier: "Brief") -> "Brief":
        return Brief.join([self, earlier])


@dataclass(frozen=True)
class Scan:
    value: Floats  # the largest PSI among the stretches that are significant; else 0
    lingering: Floats  # the same by the laxer test that keeps an alert open


def lengths(panes: int) -> list[int]:
    return [2**power for power in range((panes - 1).bit_length())] + [panes]


def alpha(reference: Reference, panes: int) -> float:
    return FALSE_ALARMS / (max(len(reference.reported), 1) * panes * len(lengths(panes)))


def scan(reference: Reference, span: Span, briefs: Sequence[Brief]) -> dict[str, Scan]:
    """Test the last 1, 2, 4, ... panes, and the whole window. `briefs` are oldest first."""
    panes = span.last - span.first + 1
    inside = [brief for brief in reversed(briefs) if brief.index >= span.first]
    ages = [span.last - brief.index for brief in inside]
    reaches = sorted({0, *(bisect_left(ages, length) for length in lengths(panes))})
    stretches = list(accumulate(Brief.join(inside[a:b]) for a, b in pairwise(reaches)))
    if not stretches:
        return {}
    weights = np.array([each.loans.share_of(each.events) for each in stretches])[:, None, None]
    counts = np.array([s.bins for s in stretches]), np.array([s.faults for s in stretches])
    return {
        metric: largest(reference, metric, each, weights, panes, slice(None))
        for metric, each in zip(SCANS, counts, strict=True)
    }


def _expected(reference: Reference, metric: str) -> Ints:
    return reference.expected_faults if metric == "recent_fault" else reference.expected_bins


def largest(
    reference: Reference,
    metric: str,
    counts: Ints,
    weights: Floats,
    panes: int,
    rows: Ints | slice,
) -> Scan:
    """The first axis of `counts` is stretches, and the last two are those features and bins."""
    expected = _expected(reference, metric)[rows]
    if metric == "recent_fault":
        enough = np.abs(surplus(counts, expected)) >= FEWEST_FAULTS
        psi = psi_by_bin(counts, expected).sum(axis=-1) * enough
    else:
        psi = psi_by_bin(counts, reference.profile.bins[rows]).sum(axis=-1)
    test = GTest.of(counts * weights, expected * reference.profile.weight)
    passes = (test.rejects(alpha(reference, panes), TOLERATED_PSI), test.rejects(HOLDING_ALPHA))
    return Scan(*(np.where(passed, psi, 0).max(axis=0) for passed in passes))


def onset(reference: Reference, briefs: Sequence[Brief], metric: str, row: int) -> int:
    """The pane in which a break began: the start of the most recent stretch with the largest G."""
    faults = metric == "recent_fault"
    counts = np.cumsum([(b.faults if faults else b.bins)[row] for b in reversed(briefs)], axis=0)
    expected = _expected(reference, metric)[row]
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
