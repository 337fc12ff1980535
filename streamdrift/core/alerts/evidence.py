"""Whether a window meets a rule: the change must be both large and significant."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamdrift.core.alerts.rules import Limits
from streamdrift.core.arrays import Floats, Ints, Mask
from streamdrift.core.counting.grid import INVALID, MISSING, Grid
from streamdrift.core.drift.reference import Reference
from streamdrift.core.drift.scans import SCANS
from streamdrift.core.drift.significance import (
    FEWEST_FAULTS,
    HOLDING_ALPHA,
    GTest,
    mean_pvalue,
    surplus,
)
from streamdrift.core.drift.statistics import ks_pvalue, psi_by_bin
from streamdrift.core.drift.window import PREDICTION, Window

SHARES = ("missing_shift", "missing_ratio", "invalid_ratio", "unseen_ratio")

HOLDING_LEVEL = 0.8  # of the threshold
CLEARING_LEVEL = 0.5
FEWEST_TO_CLEAR = 30  # events; with fewer, a low value may be luck, and an alert waits its time
_STILL_FAULTY_ALPHA = 1e-5

# Given alpha and the thresholds whose noise is to be ruled out, which changes are significant.
_Test = Callable[[float, Floats], Mask]


@dataclass(frozen=True)
class Evidence:
    """Each mask has a row for each tier, and a column for each feature."""

    values: Floats
    met: Mask
    holds: Mask  # enough to keep an open alert
    gone: Mask  # so far under the threshold that an alert may clear at once


def values_of(window: Window, metric: str) -> Floats:
    return window.by_feature[PREDICTION.get(metric, metric)]


def weigh(
    reference: Reference,
    window: Window,
    metric: str,
    limits: Limits,
    alpha: float,
    level: float = 1,
) -> Evidence:
    """With a `level` under 1, a rule counts as met at that share of its threshold."""
    values, thresholds = values_of(window, metric), limits.thresholds
    lingering = window.scans[metric].lingering if metric in window.scans else values

    def beyond(figures: Floats, level: float) -> Mask:
        if metric.endswith("_pvalue"):
            return figures < thresholds / level
        size = np.abs(figures) if metric.endswith("_shift") else figures
        return size > thresholds - (1 - level) * np.abs(thresholds)

    met, holds = beyond(values, level), beyond(lingering, HOLDING_LEVEL)
    # P-values are tests already, and a scan's value has passed its own.
    if ((met | holds) & limits.significant).any() and not (
        metric.endswith("_pvalue") or metric in SCANS
    ):
        test = _test(reference, window, PREDICTION.get(metric, metric))
        met &= test(alpha, thresholds * level) | ~limits.significant
        holds &= test(HOLDING_ALPHA, np.zeros(thresholds.shape)) | ~limits.significant
    gone = ~beyond(lingering, CLEARING_LEVEL) & (window.profile.counts.events >= FEWEST_TO_CLEAR)
    return Evidence(values, met, holds, gone)


def _test(reference: Reference, window: Window, metric: str) -> _Test:
    grid, now, then = reference.grid, window.profile, reference.profile

    def on_counts(counts: Ints, expected: Ints) -> GTest:
        return GTest.of(counts * now.weight, expected * then.weight)

    def on_numeric_rows(figures: Floats) -> Floats:
        return grid.spread(grid.numeric_rows, figures)

    if metric in ("psi", "tail_psi"):
        if metric == "psi":
            test = on_counts(now.bins, reference.expected_bins)
        else:
            test = on_counts(*(grid.spread(grid.numeric_rows, s.tail_bins, 0) for s in (now, then)))
        return lambda alpha, thresholds: test.rejects(alpha, thresholds / 4)

    if metric == "points_shift":
        test = on_counts(now.bins, reference.expected_bins)
        return lambda alpha, _: test.rejects(alpha)

    if metric in SHARES:
        counts, usual = (
            share_sides(reference, cells, metric)
            for cells in (now.counts.cells, reference.expected_cells)
        )
        passes = share_test(reference, metric, counts, now.weight, usual)
        return lambda alpha, _: passes(alpha)

    if metric in ("mean", "mean_shift"):
        pvalues = on_numeric_rows(mean_pvalue(now, then))
    else:
        ks = window.by_feature["ks"][grid.numeric_rows]
        pvalues = on_numeric_rows(ks_pvalue(ks, now.size * now.weight, then.size * then.weight))
    return lambda alpha, _: pvalues < alpha


def share_cells(grid: Grid, metric: str) -> Mask:
    chosen = np.zeros((len(grid.features), grid.width), dtype=bool)
    chosen[:, MISSING] = metric.startswith("missing")
    chosen[:, INVALID] = metric in ("missing_shift", "invalid_ratio")
    chosen[grid.categorical_rows, grid.unseen_cell] = metric == "unseen_ratio"
    return chosen


def share_sides(reference: Reference, cells: Ints, metric: str) -> Ints:
    """For each feature, the other events and those that the share counts."""
    chosen = (cells * share_cells(reference.grid, metric)).sum(axis=1)
    return np.stack([cells.sum(axis=1) - chosen, chosen], axis=1)


def share_test(
    reference: Reference, metric: str, counts: Ints, weight: Floats | float, usual: Ints
) -> Callable[[float], Mask]:
    more = surplus(counts, usual)
    enough = (np.abs(more) if metric == "missing_shift" else more) >= FEWEST_FAULTS
    test = GTest.of(counts * weight, usual * reference.profile.weight)
    return lambda alpha: test.rejects(alpha) & enough


def fault_shares(reference: Reference, window: Window) -> Floats:
    """The share of each feature's PSI that is left when all its sound values are pooled.

    The terms of the faulty bins alone would understate it: when a feed goes wholly null, the
    bins that it has emptied carry most of the sum.
    """
    now, then = (
        reference.grid.faults(side.counts.cells) for side in (window.profile, reference.profile)
    )
    psi = window.by_feature["psi"]
    shares: Floats = psi_by_bin(now, then).sum(axis=1) / np.where(psi > 0, psi, 1)
    return shares


def while_faulty(
    evidence: Evidence, faulty: Mask, reference: Reference, latest: Window
) -> Evidence:
    """Count a PSI that comes of a fault only while the `latest` window still shows the fault.

    Otherwise a mended feed would stay critical for as long as the longest window remembers it,
    and the next break would raise nothing new.
    """
    side = latest.profile
    counts = reference.grid.faults(side.counts.cells)
    test = GTest.of(counts * side.weight, reference.expected_faults * reference.profile.weight)
    mended = faulty & ~test.rejects(HOLDING_ALPHA)
    return Evidence(
        values=evidence.values,
        met=evidence.met & (~faulty | test.rejects(_STILL_FAULTY_ALPHA)),
        holds=evidence.holds & ~mended,
        gone=evidence.gone | (mended & (side.counts.events >= FEWEST_TO_CLEAR)),
    )
