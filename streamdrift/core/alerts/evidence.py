"""Decide whether a window meets a rule. The change must be both large and significant."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamdrift.core.alerts.rules import RuleLimits
from streamdrift.core.alerts.state import KEEP_LEVEL, RESOLVE_LEVEL
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.histogram.layout import INVALID_CELL, MISSING_CELL, HistogramLayout
from streamdrift.core.schema.metrics import Direction, MetricSpec, Significance
from streamdrift.core.stats.distribution import ks_pvalue, psi_by_bin
from streamdrift.core.stats.significance import KEEP_ALPHA, MIN_FAULTS, GTest, mean_pvalue, surplus
from streamdrift.core.values.arrays import Floats, Ints, Mask

MIN_EVENTS_TO_RESOLVE = 30  # with fewer, a low value may be luck, and an alert waits its time
_STILL_FAULTY_ALPHA = 1e-5

# Given alpha and the thresholds whose noise must be ruled out, this marks the significant changes.
_Test = Callable[[float, Floats], Mask]


@dataclass(frozen=True)
class RuleEvidence:
    """How a window stands to one metric's rules, for all features at once."""

    values: Floats  # (features,)
    fire: Mask  # (tiers, features): large and significant
    keep: Mask  # (tiers, features): enough to keep a firing alert
    resolve: Mask  # (tiers, features): so far under the threshold that an alert ends at once


def evaluate_rule(
    reference: CompiledBaseline,
    window: MeasuredWindow,
    spec: MetricSpec,
    limits: RuleLimits,
    alpha: float,
    fire_level: float = 1,
) -> RuleEvidence:
    """Test one metric against its thresholds. It fires at `fire_level` times each threshold."""
    values, thresholds = window.by_feature[spec.statistic], limits.thresholds
    lingering = window.scans[spec.name].lingering if spec.name in window.scans else values

    def beyond(figures: Floats, level: float) -> Mask:
        if spec.direction is Direction.BELOW:
            return figures < thresholds / level
        size = np.abs(figures) if spec.direction is Direction.EITHER else figures
        return size > thresholds - (1 - level) * np.abs(thresholds)

    fire, keep = beyond(values, fire_level), beyond(lingering, KEEP_LEVEL)
    if spec.significance is not Significance.NONE and ((fire | keep) & limits.significant).any():
        test = _significance_test(reference, window, spec)
        fire &= test(alpha, thresholds * fire_level) | ~limits.significant
        keep &= test(KEEP_ALPHA, np.zeros(thresholds.shape)) | ~limits.significant
    resolve = ~beyond(lingering, RESOLVE_LEVEL) & (window.events >= MIN_EVENTS_TO_RESOLVE)
    return RuleEvidence(values, fire, keep, resolve)


def _significance_test(
    reference: CompiledBaseline, window: MeasuredWindow, spec: MetricSpec
) -> _Test:
    layout, now, then = reference.layout, window.distribution, reference.distribution

    def g_test(counts: Ints, expected: Ints) -> GTest:
        return GTest.of(counts * now.weight, expected * then.weight)

    def on_numeric_features(pvalues: Floats) -> _Test:
        everywhere = layout.spread(layout.numeric_rows, pvalues)
        return lambda alpha, _: everywhere < alpha

    match spec.significance:
        case Significance.PSI:
            test = g_test(now.bins, reference.expected_bins)
            return lambda alpha, thresholds: test.rejects(alpha, thresholds / 4)
        case Significance.TAIL_PSI:
            tails = (layout.spread(layout.numeric_rows, side.tail_bins, 0) for side in (now, then))
            test = g_test(*tails)
            return lambda alpha, thresholds: test.rejects(alpha, thresholds / 4)
        case Significance.BINS:
            test = g_test(now.bins, reference.expected_bins)
            return lambda alpha, _: test.rejects(alpha)
        case Significance.SHARE:
            counts = share_sides(layout, now.summary.cells, spec)
            usual = share_sides(layout, reference.expected_cells, spec)
            passes = share_test(reference, spec, counts, now.weight, usual)
            return lambda alpha, _: passes(alpha)
        case Significance.MEAN:
            return on_numeric_features(mean_pvalue(now, then))
        case Significance.KS:
            ks = window.by_feature["ks"][layout.numeric_rows]
            return on_numeric_features(
                ks_pvalue(ks, now.size * now.weight, then.size * then.weight)
            )
    raise ValueError(f"{spec.name} has no test on a window")


def share_cells(layout: HistogramLayout, spec: MetricSpec) -> Mask:
    """Mark the cells that a share counts, in an array of (features, cells)."""
    chosen = np.zeros((len(layout.features), layout.width), dtype=bool)
    chosen[:, MISSING_CELL] = "missing" in spec.share_of
    chosen[:, INVALID_CELL] = "invalid" in spec.share_of
    chosen[layout.categorical_rows, layout.unseen_cell] = "unseen" in spec.share_of
    return chosen


def share_sides(layout: HistogramLayout, cells: Ints, spec: MetricSpec) -> Ints:
    """Return (features, 2): the other events, and those that the share counts."""
    chosen = (cells * share_cells(layout, spec)).sum(axis=1)
    return np.stack([cells.sum(axis=1) - chosen, chosen], axis=1)


def share_test(
    reference: CompiledBaseline, spec: MetricSpec, counts: Ints, weight: Floats | float, usual: Ints
) -> Callable[[float], Mask]:
    """Return a test, given alpha, of whether a share has moved, and by more than a few events."""
    more = surplus(counts, usual)
    enough = (np.abs(more) if spec.direction is Direction.EITHER else more) >= MIN_FAULTS
    test = GTest.of(counts * weight, usual * reference.distribution.weight)
    return lambda alpha: test.rejects(alpha) & enough


def fault_shares(reference: CompiledBaseline, window: MeasuredWindow) -> Floats:
    """Return the share of each feature's PSI that is left when all its sound values are pooled.

    The terms of the faulty bins alone would understate it: when a feed goes wholly null, the
    bins that it has emptied carry most of the sum.
    """
    sides = (window.distribution, reference.distribution)
    now, then = (reference.layout.faults(side.summary.cells) for side in sides)
    psi = window.by_feature["psi"]
    shares: Floats = psi_by_bin(now, then).sum(axis=1) / np.where(psi > 0, psi, 1)
    return shares


def while_faulty(
    evidence: RuleEvidence, faulty: Mask, reference: CompiledBaseline, latest: MeasuredWindow
) -> RuleEvidence:
    """Count a PSI that comes from a fault only while the `latest` window still shows the fault.

    Otherwise a fixed feed would stay critical for as long as the longest window remembers it,
    and the next break would raise nothing new.
    """
    now, then = latest.distribution, reference.distribution
    faults = reference.layout.faults(now.summary.cells)
    test = GTest.of(faults * now.weight, reference.expected_faults * then.weight)
    recovered = faulty & ~test.rejects(KEEP_ALPHA)
    return RuleEvidence(
        values=evidence.values,
        fire=evidence.fire & (~faulty | test.rejects(_STILL_FAULTY_ALPHA)),
        keep=evidence.keep & ~recovered,
        resolve=evidence.resolve | (recovered & (latest.events >= MIN_EVENTS_TO_RESOLVE)),
    )
