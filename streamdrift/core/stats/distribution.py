"""How far a window is from the baseline, for all features at once.

Arrays have a row for each feature. NaN marks a statistic that is undefined. In formulas, c and b
are the window's and the baseline's counts by bin, n and m their totals, q = c/n and p = b/m.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from streamdrift.core.histogram.layout import INVALID_CELL, MISSING_CELL, HistogramLayout
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.values.arrays import Floats, Ints

# Empty windows and overflowing sums lead to NaN, which is the answer wanted.
undefined_is_nan = np.errstate(divide="ignore", invalid="ignore", over="ignore")

_ROUNDING = 1e-13  # the relative error that a long sum of squares can gather


@dataclass(frozen=True)
class Distribution:
    """One side of a comparison. From `ordinary` on, only numeric features have a row."""

    counts: Summary
    weight: float  # distinct loans per event, by which tests scale the counts
    bins: Ints
    tail_bins: Ints
    ordinary: Ints  # cells, without special, invalid and missing values
    size: Ints
    cdf: Floats
    mean: Floats
    stddev: Floats
    median: Floats


@undefined_is_nan
def distribution(layout: HistogramLayout, counts: Summary) -> Distribution:
    numeric = counts.cells[layout.numeric_rows]
    cells = numeric * layout.ordinary
    size, running = cells.sum(axis=1), cells.cumsum(axis=1)

    # Measured from the fullest cell, a constant has exactly its own mean and no deviation.
    origin = np.take_along_axis(layout.anchor, cells.argmax(axis=1)[:, None], axis=1)
    mean = origin[:, 0] + (cells * (layout.anchor - origin) + counts.sums).sum(axis=1) / size
    gap = layout.anchor - mean[:, None]
    deviation = counts.squares + (gap * (cells * gap + 2 * counts.sums)).sum(axis=1)

    # One value that is not its cell's anchor leaves only rounding errors, which are removed here.
    constant = (cells.max(axis=1) == size) & (deviation < _ROUNDING * counts.squares)
    constant &= np.isfinite(counts.squares)
    for row in np.flatnonzero(constant).tolist():
        digits = 13 - math.ceil(math.log10(np.sqrt(counts.squares[row] / size[row])))
        mean[row], deviation[row] = round(float(mean[row]), digits) + 0.0, 0
    stddev = np.where(size > 1, np.sqrt(np.maximum(deviation, 0) / (size - 1)), np.nan)

    middle = [_at_rank(layout, counts, running, rank) for rank in ((size + 1) // 2, size // 2 + 1)]
    return Distribution(
        counts=counts,
        weight=counts.loans.share_of(counts.events),
        bins=layout.bins(counts.cells),
        tail_bins=layout.tail_bins(numeric),
        ordinary=cells,
        size=size,
        cdf=running / size[:, None],
        mean=mean,
        stddev=stddev,
        median=np.select([constant, size > 0], [mean, middle[0] / 2 + middle[1] / 2], np.nan),
    )


def _at_rank(layout: HistogramLayout, counts: Summary, running: Ints, rank: Ints) -> Floats:
    """The value of that rank, taking its cell's values as spread evenly about their mean."""
    rows = np.arange(len(running))
    cell = (running >= rank[:, None]).argmax(axis=1)
    held = counts.cells[layout.numeric_rows, cell]
    offset = counts.sums[rows, cell] / held
    reach = np.abs(offset)  # to the anchor, which is one end of the cell
    width = layout.below[rows, cell] + layout.above[rows, cell]
    reach = np.where(width > 0, np.minimum(reach, width - reach), reach)
    position = (rank - running[rows, cell] + held - 0.5) / held
    value: Floats = layout.anchor[rows, cell] + offset + (2 * position - 1) * reach
    return value


@undefined_is_nan
def psi_by_bin(c: Ints, b: Ints) -> Floats:
    """(q - p) ln(q/p). An empty bin counts as half a row, but never as more than the other side.

    A fixed epsilon instead would make one empty bin in a small window look like a broken feature.
    """
    n, m = c.sum(axis=-1, keepdims=True), b.sum(axis=-1, keepdims=True)
    q, p = c / n, b / m
    q, p = np.where(c == 0, np.minimum(0.5 / n, p), q), np.where(b == 0, np.minimum(0.5 / m, q), p)
    terms = np.where(c + b > 0, (q - p) * np.log(q / p), 0.0)
    return np.where((n > 0) & (m > 0), terms, np.nan)


@undefined_is_nan
def chi_square(c: Ints, b: Ints) -> tuple[Floats, Floats]:
    """Pearson's two-sample statistic, without continuity correction, and its p-value."""
    n, m = c.sum(axis=-1, keepdims=True), b.sum(axis=-1, keepdims=True)
    used = c + b > 0
    statistic = np.where(used, (c / n - b / m) ** 2 * n * m / (c + b), 0.0).sum(axis=-1)
    return statistic, special.chdtrc(np.maximum(used.sum(axis=-1) - 1, 1), statistic)


@undefined_is_nan
def ks_pvalue(ks: Floats, n: Ints | Floats, m: Ints | Floats) -> Floats:
    """Kolmogorov's limiting distribution, with Stephens' correction for finite samples."""
    root = np.sqrt(n / (n + m) * m)
    return special.kolmogorov((root + 0.12 + 0.11 / root) * ks)


def _wasserstein(layout: HistogramLayout, window: Distribution, baseline: Distribution) -> Floats:
    """The area between the two CDFs: exact in each cell within which they do not cross."""
    after = window.cdf - baseline.cdf
    before = np.pad(after[:, :-1], ((0, 0), (1, 0)))
    sums = window.counts.sums / window.size[:, None] - baseline.counts.sums / baseline.size[:, None]
    area: Floats = np.abs(before * layout.below + after * layout.above - sums).sum(axis=1)
    return area


def _mean_points(layout: HistogramLayout, bins: Ints) -> Floats:
    """Over the bins that have points. Its change is the sum of (q - p) times points."""
    scored = np.isfinite(layout.points)
    mean: Floats = (bins * layout.points).sum(axis=1, where=scored) / bins.sum(axis=1, where=scored)
    return mean


@undefined_is_nan
def drift(
    layout: HistogramLayout, window: Distribution, baseline: Distribution
) -> dict[str, Floats]:
    """Every statistic of a feature, by its metric's name."""
    shares = window.counts.cells / window.counts.events
    baseline_unusable = (baseline.counts.cells[:, INVALID_CELL:] / baseline.counts.events).sum(
        axis=1
    )
    ks = np.abs(window.cdf - baseline.cdf).max(axis=1)
    numeric = {
        "tail_psi": psi_by_bin(window.tail_bins, baseline.tail_bins).sum(axis=1),
        "ks": ks,
        "ks_pvalue": ks_pvalue(ks, window.size, baseline.size),
        "wasserstein": _wasserstein(layout, window, baseline),
        "mean": window.mean,
        "median": window.median,
        "stddev": window.stddev,
        "mean_shift": (window.mean - baseline.mean) / baseline.stddev,
    }
    statistics = {
        "psi": psi_by_bin(window.bins, baseline.bins).sum(axis=1),
        "chi2_pvalue": chi_square(window.bins, baseline.bins)[1],
        **{name: layout.spread(layout.numeric_rows, values) for name, values in numeric.items()},
        "missing_ratio": shares[:, MISSING_CELL],
        "invalid_ratio": shares[:, INVALID_CELL],
        "unseen_ratio": layout.spread(
            layout.categorical_rows, shares[layout.categorical_rows, layout.unseen_cell]
        ),
        "points_shift": _mean_points(layout, window.bins) - _mean_points(layout, baseline.bins),
        "missing_shift": shares[:, INVALID_CELL:].sum(axis=1) - baseline_unusable,
    }
    return {name: np.where(np.isinf(v), np.nan, v) for name, v in statistics.items()}
