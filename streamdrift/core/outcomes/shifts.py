"""Measure how the link from score to outcome has moved, whatever the mix of scores.

All effects are in log-odds, and all counts are scaled to independent loans.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from streamdrift.core.baseline.score_bands import ScoreBands, band_rates
from streamdrift.core.outcomes.sample import LabelledSample
from streamdrift.core.stats.distribution import undefined_is_nan
from streamdrift.core.values.arrays import Floats

_STRATUM_WIDTH = 0.25  # in standard deviations
_RIDGE = 1e-3  # keeps a stratum without bad loans from diverging
_MAX_STEPS = 50


@dataclass(frozen=True)
class EffectEstimate:
    """An estimate with its standard error and p-value. All are NaN if it cannot be estimated."""

    size: float = math.nan
    error: float = math.nan  # one standard error
    pvalue: float = math.nan

    @classmethod
    def two_sided(cls, size: float, error: float) -> "EffectEstimate":
        return cls(size, error, float(2 * special.ndtr(-abs(size) / error)))

    @classmethod
    @undefined_is_nan
    def one_sided(cls, size: float, error: float) -> "EffectEstimate":
        return cls(size, error, float(special.ndtr(-np.divide(size, error))))


def level_and_slope(
    score_bands: ScoreBands, cohort: LabelledSample, baseline: LabelledSample
) -> tuple[EffectEstimate, EffectEstimate]:
    """Estimate the shift d in the level of risk, and the shift g in its slope along the score.

    In stratum j, logit P(bad) is a(j) in the baseline and a(j) + d + g z(j) in the cohort.
    z is the baseline's log-odds, centred and smoothed. Unsmoothed, a stratum that was high by
    chance would fall back in any later sample, and that reads as a flatter slope.
    """
    cells = np.array(
        [side.cells[:, score_bands.ordinary] * side.weight for side in (baseline, cohort)]
    )
    counts, ranks = _strata(cells)
    rows, bad = counts.sum(axis=1), counts[:, 1]  # (2, strata), the baseline first
    pooled = bad.sum(axis=0) / rows.sum(axis=0)
    weights = pooled * (1 - pooled) * rows.prod(axis=0) / rows.sum(axis=0)
    if not weights.any():
        return EffectEstimate(), EffectEstimate()
    parabola = np.vander(ranks, 3)
    z = parabola @ _logistic(parabola, rows[0], bad[0], np.zeros(3))[0]
    z -= np.average(z, weights=weights)
    # The columns are 1 for d and, unless the baseline's risk is flat, z for g.
    terms = np.vander(z, 2 if weights @ z**2 > 1e-6 else 1, increasing=True)

    intercepts = np.eye(z.size)
    start = special.logit(band_rates(bad.sum(axis=0), rows.sum(axis=0)))
    start = np.append(start, np.zeros(terms.shape[1]))
    design = np.block([[intercepts, np.zeros_like(terms)], [intercepts, terms]])
    sizes, errors = _logistic(design, rows.ravel(), bad.ravel(), start)
    level, *slope = map(
        EffectEstimate.two_sided, sizes[z.size :].tolist(), errors[z.size :].tolist()
    )
    return level, slope[0] if slope else EffectEstimate()


def _strata(counts: Floats) -> tuple[Floats, Floats]:
    """Pool cells in even steps of their normal score in the baseline, and give those scores.

    `counts` has shape (baseline and cohort, good and bad, cells). Strata replace the last axis.

    Bands of equal size would not do. The riskiest spans so much that a riskier book raises the
    bad rate within it, which reads as a new level and slope.
    """
    rows = counts[0].sum(axis=0)
    middles = (rows.cumsum() - rows / 2 + 0.5) / (rows.sum() + 1)
    steps, stratum = np.unique(
        np.rint(special.ndtri(middles) / _STRATUM_WIDTH), return_inverse=True
    )
    pooled = counts @ np.eye(steps.size)[stratum]
    used = pooled[0].any(axis=0)
    return pooled[..., used], steps[used] * _STRATUM_WIDTH


def _logistic(design: Floats, rows: Floats, bad: Floats, start: Floats) -> tuple[Floats, Floats]:
    """Fit a logistic regression, and return its coefficients and their standard errors.

    `design` has shape (groups, coefficients). Newton's steps are held to one logit at most.
    """
    fitted = start.copy()
    for _ in range(_MAX_STEPS):
        rate = special.expit(design @ fitted)
        information = design.T * (rows * rate * (1 - rate)) @ design + _RIDGE * np.eye(start.size)
        gradient = design.T @ (bad - rows * rate) - _RIDGE * (fitted - start)
        step = np.linalg.solve(information, gradient)
        largest_change = np.abs(design @ step).max()
        if largest_change < 1e-6:
            break
        fitted += step / max(1, largest_change)
    return fitted, np.sqrt(np.linalg.inv(information).diagonal())


@undefined_is_nan
def residual_shifts(
    score_bands: ScoreBands, cohort: LabelledSample, baseline: LabelledSample
) -> tuple[Floats, Floats]:
    """Return how far the risk of each feature's bins has moved at a fixed score, and p-values.

    Each side's bad loans are expected from its own rates by band, so that a new level or slope,
    which is not the feature's doing, leaves no residual. For a feature with two bins:

                     baseline             cohort
                     bad   expected       bad   expected      moved
        owners       100   100            150   200           ln(150/200) - ln(1) = -0.29
        renters      100   100            250   200           ln(250/200) - ln(1) = +0.22

    Bad loans have doubled, which the expectation absorbs. The shift is the weighted standard
    deviation of `moved`, less the part that chance explains: about 0.24 here. The test is
    Cochran's Q. Both results have shape (features,), and docs/outcomes.md has the formulas.
    """
    parts = []
    for side in (baseline, cohort):
        assert side.banded_bins is not None
        good, bad = score_bands.by_band(side.cells)
        expected = (bad / np.maximum(good + bad, 1)) @ side.banded_bins
        parts.append(np.array([side.bins.sum(axis=0), side.bins[1], expected]) * side.weight)
    rows, observed, expected = np.stack(parts, axis=1)  # each (2, features, bins)
    used = (expected > 0).all(axis=0)
    # What both sides share, such as a bin that the score always underrated, is no shift.
    expected = expected * observed.sum(axis=0) / expected.sum(axis=0)
    ratios = np.log((observed + 0.5) / (expected + 0.5))
    variances = (1 - np.minimum(expected / rows, 0.5)) / (expected + 0.5)
    moved = np.where(used, ratios[1] - ratios[0], 0)
    weights = np.where(used, 1 / variances.sum(axis=0), 0)
    total, degrees = weights.sum(axis=1), used.sum(axis=1) - 1
    q = (weights * moved**2).sum(axis=1) - (weights * moved).sum(axis=1) ** 2 / total
    q = np.where(degrees > 0, np.maximum(q, 0), np.nan)
    return np.sqrt(np.maximum(q - degrees, 0) / total), special.chdtrc(degrees, q)
