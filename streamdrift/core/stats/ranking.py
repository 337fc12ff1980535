"""Measure how well a score ranks loans.

`good` and `bad` are counts of shape (cells,), in order of rising risk.
"""

import numpy as np
from scipy import special

from streamdrift.core.stats.distribution import undefined_is_nan
from streamdrift.core.values.arrays import Floats

_Z_95 = float(special.ndtri(0.975))


def _share_below(counts: Floats) -> Floats:
    """Return the share of the loans that rank as safer than each cell. Ties count half."""
    shares: Floats = (counts.cumsum() - counts / 2) / counts.sum()
    return shares


@undefined_is_nan
def auc(good: Floats, bad: Floats) -> float:
    """Return the chance that a bad loan ranks as riskier than a good one."""
    return float(bad @ _share_below(good) / bad.sum())


@undefined_is_nan
def auc_influence(good: Floats, bad: Floats) -> tuple[Floats, Floats]:
    """Return how far one more good loan in each cell would move the AUC, and one more bad loan."""
    area = auc(good, bad)
    return (1 - _share_below(bad) - area) / good.sum(), (_share_below(good) - area) / bad.sum()


def auc_variance(good: Floats, bad: Floats) -> float:
    """Estimate the variance of the AUC by DeLong's method."""
    if min(good.sum(), bad.sum()) < 2:
        return np.nan
    sides = zip((good, bad), auc_influence(good, bad), strict=True)
    return float(sum(n @ influence**2 * n.sum() / (n.sum() - 1) for n, influence in sides))


def auc_interval(area: float, variance: float) -> tuple[float, float]:
    """Return a 95% interval. It is symmetric in log-odds, so that it stays between 0 and 1."""
    if not 0 < area < 1:
        return np.nan, np.nan
    margin = _Z_95 * np.sqrt(variance) / (area * (1 - area))
    low, high = special.expit(special.logit(area) + np.array([-margin, margin]))
    return float(low), float(high)


@undefined_is_nan
def roc(good: Floats, bad: Floats) -> Floats:
    """Return the shares of good and bad loans refused at each cut-off: (2, cells + 1)."""
    refused = np.pad(np.array([good, bad])[:, ::-1].cumsum(axis=1), ((0, 0), (1, 0)))
    shares: Floats = refused / refused[:, -1:]
    return shares


def ks(good: Floats, bad: Floats) -> float:
    """Return the largest gap between the cumulative shares of good and of bad loans."""
    return float(np.abs(np.subtract(*roc(good, bad))).max())
