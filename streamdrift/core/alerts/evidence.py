"""Whether a window meets a rule: the change must be both large and significant."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamdrift.core.alerts.rules import RuleLimits
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.scans import SCANS
from streamdrift.core.drift.window import PREDICTION, Window
from streamdrift.core.histogram.layout import INVALID_CELL, MISSING_CELL, HistogramLayout
from streamdrift.core.stats.distribution import ks_pvalue, psi_by_bin
from streamdrift.core.stats.significance import (
    HOLDING_ALPHA,
    MIN_FAULTS,
    GTest,
    mean_pvalue,
    surplus,
)
from streamdrift.core.values.arrays import Floats, Ints, Mask

SHARES = ("missing_shift", "missing_ratio", "invalid_ratio", "unseen_ratio")

HOLDING_LEVEL = 0.8  # of the threshold
CLEARING_LEVEL = 0.5
MIN_TO_CLEAR = 30  # events; with fewer, a low value may be luck, and an alert waits its time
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
    reference: CompiledBaseline,
    window: Window,
    metric: str,
    limits: RuleLimits,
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
    gone = ~beyond(lingering, CLEARING_LEVEL) & (window.distribution.counts.events >= MIN_TO_CLEAR)
    return Evidence(values, met, holds, gone)


def _test(reference: CompiledBaseline, window: Window, metric: str) -> _Test:
    layout, now, then = reference.layout, window.distribution, reference.distribution

    def on_counts(counts: Ints, expected: Ints) -> GTest:
        return GTest.of(counts * now.weight, expected * then.weight)

    def on_numeric_rows(figures: Floats) -> Floats:
        return layout.spread(layout.numeric_rows, figures)

    if metric in ("psi", "tail_psi"):
        if metric == "psi":
            test = on_counts(now.bins, reference.expected_bins)
        else:
            test = on_counts(
                *(layout.spread(layout.numeric_rows, s.tail_bins, 0) for s in (now, then))
            )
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
        ks = window.by_feature["ks"][layout.numeric_rows]
        pvalues = on_numeric_rows(ks_pvalue(ks, now.size * now.weight, then.size * then.weight))
    return lambda alpha, _: pvalues < alpha


def share_cells(layout: HistogramLayout, metric: str) -> Mask:
    chosen = np.zeros((len(layout.features), layout.width), dtype=bool)
    chosen[:, MISSING_CELL] = metric.startswith("missing")
    chosen[:, INVALID_CELL] = metric in ("missing_shift", "invalid_ratio")
    chosen[layout.categorical_rows, layout.unseen_cell] = metric == "unseen_ratio"
    return chosen


def share_sides(reference: CompiledBaseline, cells: Ints, metric: str) -> Ints:
    """For each feature, the other events and those that the share counts."""
    chosen = (cells * share_cells(reference.layout, metric)).sum(axis=1)
    return np.stack([cells.sum(axis=1) - chosen, chosen], axis=1)


def share_test(
    reference: CompiledBaseline, metric: str, counts: Ints, weight: Floats | float, usual: Ints
) -> Callable[[float], Mask]:
    more = surplus(counts, usual)
    enough = (np.abs(more) if metric == "missing_shift" else more) >= MIN_FAULTS
    test = GTest.of(counts * weight, usual * reference.distribution.weight)
    return lambda alpha: test.rejects(alpha) & enough


def fault_shares(reference: CompiledBaseline, window: Window) -> Floats:
    """The share of each feature's PSI that is left when all its sound values are pooled.

    The terms of the faulty bins alone would understate it: when a feed goes wholly null, the
    bins that it has emptied carry most of the sum.
    """
    now, then = (
        reference.layout.faults(side.counts.cells)
        for side in (window.distribution, reference.distribution)
    )
    psi = window.by_feature["psi"]
    shares: Floats = psi_by_bin(now, then).sum(axis=1) / np.where(psi > 0, psi, 1)
    return shares


def while_faulty(
    evidence: Evidence, faulty: Mask, reference: CompiledBaseline, latest: Window
) -> Evidence:
    """Count a PSI that comes of a fault only while the `latest` window still shows the fault.

    Otherwise a mended feed would stay critical for as long as the longest window remembers it,
    and the next break would raise nothing new.
    """
    side = latest.distribution
    counts = reference.layout.faults(side.counts.cells)
    test = GTest.of(counts * side.weight, reference.expected_faults * reference.distribution.weight)
    recovered = faulty & ~test.rejects(HOLDING_ALPHA)
    return Evidence(
        values=evidence.values,
        met=evidence.met & (~faulty | test.rejects(_STILL_FAULTY_ALPHA)),
        holds=evidence.holds & ~recovered,
        gone=evidence.gone | (recovered & (side.counts.events >= MIN_TO_CLEAR)),
    )
