"""How the link from score to outcome has moved since the baseline, whatever the mix of scores.

All effects are in log-odds, and all counts are scaled to independent loans.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from streamdrift.core.arrays import Floats
from streamdrift.core.drift import undefined_is_nan
from streamdrift.core.sample import Sample
from streamdrift.core.scale import Scale, band_rates

_RIDGE = 1e-3  # keeps a band without bad loans from running off
_MOST_STEPS = 50


@dataclass(frozen=True)
class Effect:
    size: float = math.nan
    error: float = math.nan  # one standard error
    pvalue: float = math.nan

    @classmethod
    def two_sided(cls, size: float, error: float) -> "Effect":
        return cls(size, error, float(2 * special.ndtr(-abs(size) / error)))

    @classmethod
    @undefined_is_nan
    def one_sided(cls, size: float, error: float) -> "Effect":
        return cls(size, error, float(special.ndtr(-np.divide(size, error))))


def level_and_slope(scale: Scale, now: Sample, then: Sample) -> tuple[Effect, Effect]:
    """The d and g of: logit P(bad | band j) = a(j) in the baseline, a(j) + d + g z(j) now."""
    counts = np.array([scale.by_band(s.cells)[:, :-1] * s.weight for s in (then, now)])
    counts = counts[..., counts[0].any(axis=0)]
    rows, bad = counts.sum(axis=1), counts[:, 1]
    pooled = bad.sum(axis=0) / rows.sum(axis=0)
    weights = pooled * (1 - pooled) * rows.prod(axis=0) / rows.sum(axis=0)
    if not weights.any():
        return Effect(), Effect()
    z = _smooth_log_odds(bad[0], rows[0])
    z -= np.average(z, weights=weights)
    sloped = weights @ z**2 > 1e-6
    terms = np.array([np.ones(z.size), z][: 1 + sloped]).T

    start = special.logit(band_rates(bad.sum(axis=0), rows.sum(axis=0)))
    own = np.eye(z.size)
    design = np.block([[own, 0 * terms], [own, terms]])
    centre = np.append(start, np.zeros(terms.shape[1]))
    fitted, rows, bad = centre.copy(), rows.ravel(), bad.ravel()
    for _ in range(_MOST_STEPS):
        rate = special.expit(design @ fitted)
        information = design.T * (rows * rate * (1 - rate)) @ design + _RIDGE * np.eye(centre.size)
        gradient = design.T @ (bad - rows * rate) - _RIDGE * (fitted - centre)
        step = np.linalg.solve(information, gradient)
        fitted += step / max(1, np.abs(design @ step).max())
        if np.abs(step).max() < 1e-8:
            break
    errors = np.sqrt(np.linalg.inv(information).diagonal())
    level, *slope = map(Effect.two_sided, fitted[z.size :].tolist(), errors[z.size :].tolist())
    return level, slope[0] if slope else Effect()


def _smooth_log_odds(bad: Floats, rows: Floats) -> Floats:
    """A parabola through the bands' log-odds, over the normal scores of their ranks.

    The raw log-odds would not do: a band that was high by chance falls back in any later sample,
    which reads as a flatter slope.
    """
    rates = band_rates(bad, rows)
    powers = np.vander(special.ndtri((rows.cumsum() - rows / 2) / rows.sum()), 3)
    root = np.sqrt(rows * rates * (1 - rates))
    smooth: Floats = (
        powers @ np.linalg.lstsq(powers * root[:, None], special.logit(rates) * root)[0]
    )
    return smooth


@undefined_is_nan
def residual_shifts(scale: Scale, now: Sample, then: Sample) -> tuple[Floats, Floats]:
    """By feature, how much its bins' risk has moved with the score held fixed, and the p-value.

    Each side's bad loans are expected from its own rates by band, so that a new level or slope,
    which is not the feature's doing, leaves no residual.
    """
    parts = []
    for side in (then, now):
        assert side.banded_bins is not None
        good, bad = scale.by_band(side.cells)
        expected = (bad / np.maximum(good + bad, 1)) @ side.banded_bins
        parts.append(np.array([side.bins.sum(axis=0), side.bins[1], expected]) * side.weight)
    rows, observed, expected = np.stack(parts, axis=1)
    used = (expected > 0).all(axis=0)
    expected = expected * observed.sum(axis=0) / expected.sum(axis=0)
    ratios = np.log((observed + 0.5) / (expected + 0.5))
    variances = (1 - np.minimum(expected / rows, 0.5)) / (expected + 0.5)
    moved, weights = np.where(used, [ratios[1] - ratios[0], 1 / variances.sum(axis=0)], 0)
    total, degrees = weights.sum(axis=1), used.sum(axis=1) - 1
    q = (weights * moved**2).sum(axis=1) - (weights * moved).sum(axis=1) ** 2 / total
    q = np.where(degrees > 0, np.maximum(q, 0), np.nan)
    return np.sqrt(np.maximum(q - degrees, 0) / total), special.chdtrc(degrees, q)
