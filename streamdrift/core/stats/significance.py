"""Tests that tell a change from sampling noise, on counts already scaled to distinct loans."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy import special

from streamdrift.core.stats.distribution import Distribution, undefined_is_nan
from streamdrift.core.values.arrays import Floats, Ints, Mask

FALSE_ALARMS = 0.001  # allowed in one window length, over all features
MAX_EVALUATIONS = 50  # more than this of one rolling window are hardly more chances
KEEP_ALPHA = 0.01  # the laxer level that keeps an alert firing
MIN_FAULTS = 10  # three nulls are significant against a clean baseline, but are no outage


def alpha(features: int, evaluations: float) -> float:
    return FALSE_ALARMS / (features * min(max(evaluations, 1), MAX_EVALUATIONS))


def surplus(counts: Ints, expected: Ints) -> Floats:
    """Return how many more events the second of two bins holds than its expected share."""
    more: Floats = counts[..., 1] - counts.sum(axis=-1) * (expected[..., 1] / expected.sum(axis=-1))
    return more


@dataclass(frozen=True)
class GTest:
    """The two-sample likelihood-ratio test, with a correction for thin bins after Williams.

    Pearson's test is hundreds of times too liberal this far out in the tail on rare categories.
    """

    statistic: Floats
    degrees: Floats
    size: Floats  # nm/N; the statistic is about this times PSI

    @classmethod
    @undefined_is_nan
    def of(cls, c: Floats, b: Floats) -> Self:
        n, m = c.sum(axis=-1, keepdims=True), b.sum(axis=-1, keepdims=True)
        pooled = (c + b) / (n + m)
        used = pooled > 0
        degrees = np.maximum(used.sum(axis=-1), 2) - 1
        terms = special.rel_entr(c, n * pooled) + special.rel_entr(b, m * pooled)
        thinness = (used / np.maximum(np.minimum(n, m) * pooled, 1)).sum(axis=-1)
        statistic = 2 * terms.sum(axis=-1) / (1 + thinness / (6 * degrees))
        return cls(statistic, degrees, (n * m / (n + m))[..., 0])

    def rejects(self, alpha: float, tolerated_psi: Floats | float = 0.0) -> Mask:
        """Whether the true PSI is above the tolerated one, by an approximate non-central test."""
        z = -special.ndtri(alpha)
        central = _chi_quantiles(alpha, int(self.degrees.max(initial=1)))[
            self.degrees.astype(int) - 1
        ]
        h = np.maximum(central - z, 0)
        rejected: Mask = self.statistic > (np.sqrt(self.size * tolerated_psi + h * h) + z) ** 2
        return rejected


@lru_cache(maxsize=256)
def _chi_quantiles(alpha: float, most_degrees: int) -> Floats:
    return np.sqrt(special.chdtri(np.arange(1.0, most_degrees + 1), alpha))


@undefined_is_nan
def mean_pvalue(window: Distribution, baseline: Distribution) -> Floats:
    """Return the larger p-value of Welch's and the pooled t-test.

    Welch's alone trusts a small, skewed sample too much.
    """
    n, m = window.size * window.weight, baseline.size * baseline.weight
    gap, v, w = np.abs(window.mean - baseline.mean), window.stddev**2, baseline.stddev**2
    welch = v / n + w / m
    welch_degrees = welch**2 / ((v / n) ** 2 / (n - 1) + (w / m) ** 2 / (m - 1))
    pooled = ((n - 1) * v + (m - 1) * w) / (n + m - 2) * (1 / n + 1 / m)
    tails = np.maximum(
        special.stdtr(welch_degrees, -gap / np.sqrt(welch)),
        special.stdtr(n + m - 2, -gap / np.sqrt(pooled)),
    )
    pvalue: Floats = np.where((welch == 0) & (gap > 0) & (n > 2), 0.0, 2 * tails)
    return pvalue
