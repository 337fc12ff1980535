"""Measure how far a window is from the baseline, for all features at once.

Arrays have a row for each feature. NaN marks a statistic that is undefined. In formulas, c and b
are the window's and the baseline's counts by bin, n and m their totals, q = c/n and p = b/m.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from streamdrift.core.histogram.layout import INVALID_CELL, MISSING_CELL, HistogramLayout
from streamdrift.core.histogram.summary import Histograms, Summary
from streamdrift.core.values.arrays import Floats, Ints

# Empty windows and overflowing sums lead to NaN, which is the answer wanted.
undefined_is_nan = np.errstate(divide="ignore", invalid="ignore", over="ignore")

_MAX_ROUNDING_ERROR = 1e-13  # relative, of a long sum of squares


@dataclass(frozen=True)
class Distribution:
    """One side of a comparison. From `tail_bins` on, only numeric features are covered."""

    summary: Summary
    weight: float  # distinct loans per event, by which tests scale the counts
    bins: Ints  # (features, bins)
    tail_bins: Ints  # (numeric features, tail bins)
    ordinary: Ints  # (numeric features, cells), without special, invalid and missing values
    size: Ints  # (numeric features,): the number of ordinary values
    cdf: Floats  # (numeric features, cells), at each cell's upper end
    mean: Floats  # (numeric features,), as are the two below
    stddev: Floats
    median: Floats


@undefined_is_nan
def distribution(layout: HistogramLayout, summary: Summary) -> Distribution:
    """Derive the bins, the CDF, the mean, the deviation and the median from counts and sums."""
    counts = summary.histograms
    numeric = counts.cells[layout.numeric_rows]
    cells = numeric * layout.ordinary
    size, cumulative = cells.sum(axis=1), cells.cumsum(axis=1)

    # Measured from the fullest cell, a constant has exactly its own mean and no deviation.
    origin = np.take_along_axis(layout.anchor, cells.argmax(axis=1)[:, None], axis=1)
    mean = origin[:, 0] + (cells * (layout.anchor - origin) + counts.sums).sum(axis=1) / size
    gap = layout.anchor - mean[:, None]
    squared_error = counts.squares + (gap * (cells * gap + 2 * counts.sums)).sum(axis=1)

    # One value that is not its cell's anchor leaves only rounding errors, which are removed here.
    constant = (cells.max(axis=1) == size) & (squared_error < _MAX_ROUNDING_ERROR * counts.squares)
    constant &= np.isfinite(counts.squares)
    for row in np.flatnonzero(constant).tolist():
        digits = 13 - math.ceil(math.log10(np.sqrt(counts.squares[row] / size[row])))
        mean[row], squared_error[row] = round(float(mean[row]), digits) + 0.0, 0
    stddev = np.where(size > 1, np.sqrt(np.maximum(squared_error, 0) / (size - 1)), np.nan)

    middle = [
        _at_rank(layout, counts, cumulative, rank) for rank in ((size + 1) // 2, size // 2 + 1)
    ]
    return Distribution(
        summary=summary,
        weight=summary.loans.share_of(summary.events),
        bins=layout.bins(counts.cells),
        tail_bins=layout.tail_bins(numeric),
        ordinary=cells,
        size=size,
        cdf=cumulative / size[:, None],
        mean=mean,
        stddev=stddev,
        median=np.select([constant, size > 0], [mean, middle[0] / 2 + middle[1] / 2], np.nan),
    )


def _at_rank(layout: HistogramLayout, counts: Histograms, cumulative: Ints, rank: Ints) -> Floats:
    """Estimate each numeric feature's value of that rank, from its cumulative counts by cell.

    The values within a cell are taken to be spread evenly about their mean.
    """
    rows = np.arange(len(cumulative))
    cell = (cumulative >= rank[:, None]).argmax(axis=1)
    in_cell = counts.cells[layout.numeric_rows, cell]
    offset = counts.sums[rows, cell] / in_cell
    half_range = np.abs(offset)  # to the anchor, which is one end of the cell
    width = layout.below[rows, cell] + layout.above[rows, cell]
    half_range = np.where(width > 0, np.minimum(half_range, width - half_range), half_range)
    position = (rank - cumulative[rows, cell] + in_cell - 0.5) / in_cell
    value: Floats = layout.anchor[rows, cell] + offset + (2 * position - 1) * half_range
    return value


@undefined_is_nan
def psi_by_bin(c: Ints, b: Ints) -> Floats:
    """Return each bin's term of PSI, (q - p) ln(q/p), for counts of shape (..., bins).

    An empty bin counts as half a row, but never as a larger share than the other side's. A fixed
    epsilon instead would make one empty bin in a small window look like a broken feature.
    """
    n, m = c.sum(axis=-1, keepdims=True), b.sum(axis=-1, keepdims=True)
    q, p = c / n, b / m
    q, p = np.where(c == 0, np.minimum(0.5 / n, p), q), np.where(b == 0, np.minimum(0.5 / m, q), p)
    terms = np.where(c + b > 0, (q - p) * np.log(q / p), 0.0)
    return np.where((n > 0) & (m > 0), terms, np.nan)


@undefined_is_nan
def chi_square(c: Ints, b: Ints) -> tuple[Floats, Floats]:
    """Return Pearson's two-sample statistic, without continuity correction, and its p-value."""
    n, m = c.sum(axis=-1, keepdims=True), b.sum(axis=-1, keepdims=True)
    used = c + b > 0
    statistic = np.where(used, (c / n - b / m) ** 2 * n * m / (c + b), 0.0).sum(axis=-1)
    return statistic, special.chdtrc(np.maximum(used.sum(axis=-1) - 1, 1), statistic)


@undefined_is_nan
def ks_pvalue(ks: Floats, n: Ints | Floats, m: Ints | Floats) -> Floats:
    """Return the tail of Kolmogorov's distribution, with Stephens' finite-sample correction."""
    root = np.sqrt(n / (n + m) * m)
    return special.kolmogorov((root + 0.12 + 0.11 / root) * ks)


def _wasserstein(layout: HistogramLayout, window: Distribution, baseline: Distribution) -> Floats:
    """Return the area between the two CDFs. It is exact in each cell where they do not cross."""
    after = window.cdf - baseline.cdf
    before = np.pad(after[:, :-1], ((0, 0), (1, 0)))
    now, then = (side.summary.histograms.sums / side.size[:, None] for side in (window, baseline))
    sums = now - then
    area: Floats = np.abs(before * layout.below + after * layout.above - sums).sum(axis=1)
    return area


def _mean_points(layout: HistogramLayout, bins: Ints) -> Floats:
    """Return each feature's mean scorecard points, over the bins that have points."""
    scored = np.isfinite(layout.points)
    mean: Floats = (bins * layout.points).sum(axis=1, where=scored) / bins.sum(axis=1, where=scored)
    return mean


@undefined_is_nan
def drift(
    layout: HistogramLayout, window: Distribution, baseline: Distribution
) -> dict[str, Floats]:
    """Compute every drift statistic. Each has shape (features,), and its metric's name as key."""
    shares = window.summary.cells / window.summary.events
    baseline_missing = baseline.summary.cells[:, INVALID_CELL:] / baseline.summary.events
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
        "missing_shift": shares[:, INVALID_CELL:].sum(axis=1) - baseline_missing.sum(axis=1),
    }
    return {name: np.where(np.isinf(v), np.nan, v) for name, v in statistics.items()}
