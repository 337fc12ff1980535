"""Check that a baseline's parts agree. Its fingerprint shows only that it was not edited."""

import math
from collections.abc import Iterator

import msgspec
import numpy as np

from streamdrift.core.baseline.build import MAX_FEATURES
from streamdrift.core.baseline.columns import MAX_CATEGORIES
from streamdrift.core.baseline.features import MAX_VALUE
from streamdrift.core.baseline.score_bands import ScoreBands
from streamdrift.core.histogram.layout import HistogramLayout, own_cells
from streamdrift.core.schema.baseline import (
    Binning,
    Categorical,
    CellCounts,
    Feature,
    FrozenBaseline,
    Numeric,
)

MAX_CELLS = 10_000_000  # features times the cells of the widest
MAX_ROWS = 10**12


def find_inconsistency(baseline: FrozenBaseline) -> str | None:
    """Return the first problem that would stop the baseline from being used, or None."""
    return next((problem for passed, problem in _checks(baseline) if not passed), None)


def _checks(baseline: FrozenBaseline) -> Iterator[tuple[bool, str]]:
    """Yield whether each check passed, and its message. A check relies on all earlier ones."""
    features, rows = baseline.features, baseline.rows
    yield 0 < len(features) <= MAX_FEATURES, f"it must have from 1 to {MAX_FEATURES:,} features"
    cells = len(features) * max(map(own_cells, features))
    yield cells <= MAX_CELLS, f"it has over {MAX_CELLS:,} cells"
    loans = (each for each in (baseline.loans, baseline.bad_loans) if each is not None)
    yield 0 < rows <= MAX_ROWS and all(0 < n <= rows for n in loans), "its rows are miscounted"
    yield _can_be_stored(baseline), "it holds damaged text or a count that is too large"
    by_name = {each.name: each for each in features}
    clash = len(by_name) < len(features) or baseline.id in by_name or baseline.time in by_name
    yield not clash, "two of its columns have one name"
    score = by_name.get(baseline.score) if baseline.score is not None else None
    yield baseline.score is None or isinstance(score, Numeric), "its score is not a numeric feature"
    for each in features:
        problem = f"the parts of {each.name[:60]!r} do not agree"
        yield _cuts_fit(each) if isinstance(each, Numeric) else _categories_fit(each), problem
        yield _scorecard_fits(each) and _counts_fit(each, baseline), problem
    bands = len(ScoreBands.of(HistogramLayout([score]), 0).labels) + 1 if score else 0
    for each, labels in zip(features, HistogramLayout(features).labels, strict=True):
        fits = len(each.by_band) == bands and all(
            len(row) == len(labels) and _are_counts(row) for row in each.by_band
        )
        yield fits or not each.by_band, f"the score bands of {each.name[:60]!r} do not agree"


def _can_be_stored(baseline: FrozenBaseline) -> bool:
    try:
        return bool(msgspec.msgpack.encode(baseline))
    except (UnicodeError, OverflowError):
        return False


def _is_increasing(numbers: tuple[float, ...]) -> bool:
    ordered = np.array(numbers)
    return bool(np.isfinite(ordered).all() and (ordered[1:] > ordered[:-1]).all())


def _cuts_fit(feature: Numeric) -> bool:
    def fits(binning: Binning | None) -> bool:
        return binning is None or (
            _is_increasing(binning.edges)
            and _is_increasing(binning.singles)
            and set(binning.singles) <= set(binning.edges)
            and len(binning.edges) <= len(feature.cuts)
        )

    return (
        all(map(_is_increasing, (feature.cuts, feature.frequent, feature.special)))
        and all(map(fits, (feature.binning, feature.tail, feature.bands)))
        and -MAX_VALUE <= feature.minimum <= feature.maximum <= MAX_VALUE
        and feature.dominant in (None, *feature.frequent)
    )


def _categories_fit(feature: Categorical) -> bool:
    return (
        len(set(feature.categories)) == len(feature.categories)
        and len(feature.others) + len(feature.rare) <= MAX_CATEGORIES
        and set(feature.aliases.values()) <= set(feature.categories)
        and 0 <= feature.singletons <= MAX_ROWS
    )


def _scorecard_fits(feature: Feature) -> bool:
    bins = feature.card
    return bins is None or (
        len(bins.bin_of_cell) == own_cells(feature) + 2
        and len(bins.points) == len(bins.labels) == max(bins.bin_of_cell) + 1
        and min(bins.bin_of_cell) >= 0
        and all(math.isfinite(points or 0) for points in bins.points)
    )


def _are_counts(counts: tuple[int, ...]) -> bool:
    return min(counts, default=0) >= 0 and sum(counts) <= MAX_ROWS


def _counts_fit(feature: Feature, baseline: FrozenBaseline) -> bool:
    def fits(stored: CellCounts | None) -> bool:
        return (
            stored is not None
            and len(stored.counts) == own_cells(feature) + 2
            and len(stored.sums) in (0, own_cells(feature))
            and _are_counts(stored.counts)
            and any(stored.counts)
            and all(map(math.isfinite, (*stored.sums, stored.squares)))
        )

    labelled = (feature.good, feature.bad) if baseline.label else ()
    return all(map(fits, (feature.rows, *labelled))) and sum(feature.rows.counts) == baseline.rows
