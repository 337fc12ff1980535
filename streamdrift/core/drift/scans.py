"""Scan a window's panes for a sudden break, find when it began, and trace the PSI's trend.

A stretch is the last 1, 2, 4 or more panes of a window.
"""

import math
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
from streamdrift.core.schema.metrics import SCANS, MetricSpec
from streamdrift.core.stats.distribution import psi_by_bin
from streamdrift.core.stats.significance import (
    FALSE_ALARMS,
    KEEP_ALPHA,
    MIN_FAULTS,
    GTest,
    surplus,
)
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.loans import DistinctLoans

TOLERATED_PSI = 0.125
TREND_WINDOWS = 6
TREND_POINTS = 30


@dataclass(frozen=True)
class BinnedPane:
    """A pane, or a run of them, reduced from cells to bins."""

    index: int
    events: int
    bins: Ints  # (features, bins)
    faults: Ints  # (features, 2): sound values, and broken ones
    loans: DistinctLoans

    @classmethod
    def of(cls, layout: HistogramLayout, index: int, counts: Summary) -> Self:
        cells = counts.cells
        return cls(index, counts.events, layout.bins(cells), layout.faults(cells), counts.loans)

    @classmethod
    def join(cls, binned_panes: Sequence["BinnedPane"]) -> "BinnedPane":
        """Merge panes that are given newest first. The result has the oldest pane's index."""
        return cls(
            binned_panes[-1].index,
            sum(each.events for each in binned_panes),
            np.sum([each.bins for each in binned_panes], axis=0),
            np.sum([each.faults for each in binned_panes], axis=0),
            DistinctLoans.join([each.loans for each in binned_panes]),
        )

    def scanned_by(self, spec: MetricSpec) -> Ints:
        return self.faults if spec.scan_of == "faults" else self.bins

    def __add__(self, earlier: "BinnedPane") -> "BinnedPane":
        return BinnedPane.join([self, earlier])


@dataclass(frozen=True)
class Scan:
    """One scan's result. Both arrays are (features,)."""

    value: Floats  # the largest PSI among the stretches that are significant; else 0
    lingering: Floats  # the same by the laxer test that keeps an alert open


def stretch_lengths(panes: int) -> list[int]:
    return [2**power for power in range((panes - 1).bit_length())] + [panes]


def scan_alpha(reference: CompiledBaseline, panes: int) -> float:
    return FALSE_ALARMS / (max(len(reference.reported), 1) * panes * len(stretch_lengths(panes)))


def scan(
    reference: CompiledBaseline, span: PaneRange, binned_panes: Sequence[BinnedPane]
) -> dict[str, Scan]:
    """Test the last 1, 2, 4, ... panes, and the whole window. `binned_panes` are oldest first."""
    panes = span.last - span.first + 1
    inside = [pane for pane in reversed(binned_panes) if pane.index >= span.first]
    ages = [span.last - pane.index for pane in inside]
    reaches = sorted({0, *(bisect_left(ages, length) for length in stretch_lengths(panes))})
    stretches = list(accumulate(BinnedPane.join(inside[a:b]) for a, b in pairwise(reaches)))
    if not stretches:
        return {}
    weights = np.array([each.loans.share_of(each.events) for each in stretches])[:, None, None]
    found = {}
    for spec in SCANS:
        counts = np.array([each.scanned_by(spec) for each in stretches])
        found[spec.name] = largest(reference, spec, counts, weights, panes, slice(None))
    return found


def _expected(reference: CompiledBaseline, spec: MetricSpec) -> Ints:
    return reference.expected_faults if spec.scan_of == "faults" else reference.expected_bins


def largest(
    reference: CompiledBaseline,
    spec: MetricSpec,
    counts: Ints,
    weights: Floats,
    panes: int,
    rows: Ints | slice,
) -> Scan:
    """Find the largest significant PSI. `counts` is (stretches, ..., those features, bins)."""
    expected = _expected(reference, spec)[rows]
    if spec.scan_of == "faults":
        enough = np.abs(surplus(counts, expected)) >= MIN_FAULTS
        psi = psi_by_bin(counts, expected).sum(axis=-1) * enough
    else:
        psi = psi_by_bin(counts, reference.distribution.bins[rows]).sum(axis=-1)
    test = GTest.of(counts * weights, expected * reference.distribution.weight)
    passes = (test.rejects(scan_alpha(reference, panes), TOLERATED_PSI), test.rejects(KEEP_ALPHA))
    return Scan(*(np.where(passed, psi, 0).max(axis=0) for passed in passes))


def onset(
    reference: CompiledBaseline, binned_panes: Sequence[BinnedPane], spec: MetricSpec, row: int
) -> int:
    """Return the pane in which a break began: the first of the latest run with the largest G."""
    counts = np.cumsum([pane.scanned_by(spec)[row] for pane in reversed(binned_panes)], axis=0)
    expected = _expected(reference, spec)[row]
    test = GTest.of(counts.astype(np.float64), expected.astype(np.float64))
    return binned_panes[-1 - int(test.statistic.argmax())].index


def trend(
    reference: CompiledBaseline, span: PaneRange, binned_panes: Sequence[BinnedPane], oldest: int
) -> tuple[Ints, Floats]:
    """Compute the window's PSI as it stood at earlier panes, which are kept from `oldest` on.

    Return those panes, and the PSI as (panes, features).
    """
    length = span.last - span.first + 1
    earliest = min(
        span.last, max(oldest + length - 1, binned_panes[0].index if binned_panes else span.last)
    )
    step = max(1, math.ceil((span.last - earliest) / TREND_POINTS))
    ends = np.arange(span.last, earliest - 1, -step)[::-1]

    indices = np.array([pane.index for pane in binned_panes], dtype=np.int64)
    stops, starts = (indices.searchsorted(at, "right").tolist() for at in (ends, ends - length))
    running = {0: np.zeros_like(reference.distribution.bins)}
    for before, cut in pairwise(sorted({0, *starts, *stops})):
        running[cut] = sum((pane.bins for pane in binned_panes[before:cut]), running[before])
    counts = np.array([running[b] - running[a] for a, b in zip(starts, stops, strict=True)])
    return ends, psi_by_bin(counts, reference.distribution.bins).sum(axis=-1)
