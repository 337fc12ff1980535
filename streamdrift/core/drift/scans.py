"""Looking along a window's panes: for a sudden break, for when it began, and for the trend."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.panes import PaneRange
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.stats.distribution import psi_by_bin
from streamdrift.core.stats.significance import (
    FALSE_ALARMS,
    HOLDING_ALPHA,
    MIN_FAULTS,
    GTest,
    surplus,
)
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.loans import DistinctLoans

SCANS = ("recent_psi", "recent_fault")

TOLERATED_PSI = 0.125
TREND_WINDOWS = 6
TREND_POINTS = 30


@dataclass(frozen=True)
class BinnedPane:
    """A pane, or a run of them, reduced from cells to bins."""

    index: int
    events: int
    bins: Ints
    faults: Ints  # for each feature: sound, faulty
    loans: DistinctLoans

    @classmethod
    def of(cls, layout: HistogramLayout, index: int, counts: Summary) -> Self:
        cells = counts.cells
        return cls(index, counts.events, layout.bins(cells), layout.faults(cells), counts.loans)

    @classmethod
    def join(cls, binned_panes: Sequence["BinnedPane"]) -> "BinnedPane":
        """From the latest back."""
        return cls(
            binned_panes[-1].index,
            sum(each.events for each in binned_panes),
            np.sum([each.bins for each in binned_panes], axis=0),
            np.sum([each.faults for each in binned_panes], axis=0),
            DistinctLoans.join([each.loans for each in binned_panes]),
        )

    def __add__(self, earlier: "BinnedPane") -> "BinnedPane":
        return BinnedPane.join([self, earlier])


@dataclass(frozen=True)
class Scan:
    value: Floats  # the largest PSI among the stretches that are significant; else 0
    lingering: Floats  # the same by the laxer test that keeps an alert open


def lengths(panes: int) -> list[int]:
    return [2**power for power in range((panes - 1).bit_length())] + [panes]


def alpha(reference: CompiledBaseline, panes: int) -> float:
    return FALSE_ALARMS / (max(len(reference.reported), 1) * panes * len(lengths(panes)))


def scan(
    reference: CompiledBaseline, span: PaneRange, binned_panes: Sequence[BinnedPane]
) -> dict[str, Scan]:
    """Test the last 1, 2, 4, ... panes, and the whole window. `binned_panes` are oldest first."""
    panes = span.last - span.first + 1
    inside = [
        binned_pane for binned_pane in reversed(binned_panes) if binned_pane.index >= span.first
    ]
    ages = [span.last - binned_pane.index for binned_pane in inside]
    reaches = sorted({0, *(bisect_left(ages, length) for length in lengths(panes))})
    stretches = list(accumulate(BinnedPane.join(inside[a:b]) for a, b in pairwise(reaches)))
    if not stretches:
        return {}
    weights = np.array([each.loans.share_of(each.events) for each in stretches])[:, None, None]
    counts = np.array([s.bins for s in stretches]), np.array([s.faults for s in stretches])
    return {
        metric: largest(reference, metric, each, weights, panes, slice(None))
        for metric, each in zip(SCANS, counts, strict=True)
    }


def _expected(reference: CompiledBaseline, metric: str) -> Ints:
    return reference.expected_faults if metric == "recent_fault" else reference.expected_bins


def largest(
    reference: CompiledBaseline,
    metric: str,
    counts: Ints,
    weights: Floats,
    panes: int,
    rows: Ints | slice,
) -> Scan:
    """The first axis of `counts` is stretches, and the last two are those features and bins."""
    expected = _expected(reference, metric)[rows]
    if metric == "recent_fault":
        enough = np.abs(surplus(counts, expected)) >= MIN_FAULTS
        psi = psi_by_bin(counts, expected).sum(axis=-1) * enough
    else:
        psi = psi_by_bin(counts, reference.distribution.bins[rows]).sum(axis=-1)
    test = GTest.of(counts * weights, expected * reference.distribution.weight)
    passes = (test.rejects(alpha(reference, panes), TOLERATED_PSI), test.rejects(HOLDING_ALPHA))
    return Scan(*(np.where(passed, psi, 0).max(axis=0) for passed in passes))


def onset(
    reference: CompiledBaseline, binned_panes: Sequence[BinnedPane], metric: str, row: int
) -> int:
    """The pane in which a break began: the start of the most recent stretch with the largest G."""
    faults = metric == "recent_fault"
    counts = np.cumsum(
        [(b.faults if faults else b.bins)[row] for b in reversed(binned_panes)], axis=0
    )
    expected = _expected(reference, metric)[row]
    test = GTest.of(counts.astype(np.float64), expected.astype(np.float64))
    return binned_panes[-1 - int(test.statistic.argmax())].index


def trend(
    reference: CompiledBaseline, span: PaneRange, binned_panes: Sequence[BinnedPane], oldest: int
) -> tuple[Ints, Floats]:
    """The window's PSI as it stood at earlier panes, back to where panes are kept from `oldest`.

    Returns those panes, and a row of PSI for each.
    """
    length = span.last - span.first + 1
    earliest = min(
        span.last, max(oldest + length - 1, binned_panes[0].index if binned_panes else span.last)
    )
    step = max(1, -((earliest - span.last) // TREND_POINTS))
    ends = np.arange(span.last, earliest - 1, -step)[::-1]

    indices = np.array([binned_pane.index for binned_pane in binned_panes], dtype=np.int64)
    stops, starts = (indices.searchsorted(at, "right").tolist() for at in (ends, ends - length))
    running = {0: np.zeros_like(reference.distribution.bins)}
    for before, cut in pairwise(sorted({0, *starts, *stops})):
        running[cut] = sum(
            (binned_pane.bins for binned_pane in binned_panes[before:cut]), running[before]
        )
    counts = np.array([running[b] - running[a] for a, b in zip(starts, stops, strict=True)])
    return ends, psi_by_bin(counts, reference.distribution.bins).sum(axis=-1)
