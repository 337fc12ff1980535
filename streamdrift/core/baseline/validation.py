"""Whether a baseline's parts agree. Its fingerprint shows only that it is as it was written."""

import math
from collections.abc import Iterator

import msgspec
import numpy as np

from streamdrift.core.baseline.build import LARGEST_VALUE, MAX_FEATURES
from streamdrift.core.baseline.columns import MAX_CATEGORIES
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
    """The first thing that would stop it from being used. Later checks rely on earlier ones."""
    return next((fault for sound, fault in _checks(baseline) if not sound), None)


def _checks(baseline: FrozenBaseline) -> Iterator[tuple[bool, str]]:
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
        fault = f"the parts of {each.name[:60]!r} do not agree"
        yield _cut_soundly(each) if isinstance(each, Numeric) else _named_soundly(each), fault
        yield _card_fits(each) and _tallies_fit(each, baseline), fault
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


def _rising(numbers: tuple[float, ...]) -> bool:
    ordered = np.array(numbers)
    return bool(np.isfinite(ordered).all() and (ordered[1:] > ordered[:-1]).all())


def _cut_soundly(feature: Numeric) -> bool:
    def sound(binning: Binning | None) -> bool:
        return binning is None or (
            _rising(binning.edges)
            and _rising(binning.singles)
            and set(binning.singles) <= set(binning.edges)
            and len(binning.edges) <= len(feature.cuts)
        )

    return (
        all(map(_rising, (feature.cuts, feature.frequent, feature.special)))
        and all(map(sound, (feature.binning, feature.tail, feature.bands)))
        and -LARGEST_VALUE <= feature.minimum <= feature.maximum <= LARGEST_VALUE
        and feature.dominant in (None, *feature.frequent)
    )


def _named_soundly(feature: Categorical) -> bool:
    return (
        len(set(feature.categories)) == len(feature.categories)
        and len(feature.others) + len(feature.rare) <= MAX_CATEGORIES
        and set(feature.aliases.values()) <= set(feature.categories)
        and 0 <= feature.singletons <= MAX_ROWS
    )


def _card_fits(feature: Feature) -> bool:
    return (card := feature.card) is None or (
        len(card.bin_of_cell) == own_cells(feature) + 2
        and len(card.points) == len(card.labels) == max(card.bin_of_cell) + 1
        and min(card.bin_of_cell) >= 0
        and all(math.isfinite(points or 0) for points in card.points)
    )


def _are_counts(counts: tuple[int, ...]) -> bool:
    return min(counts, default=0) >= 0 and sum(counts) <= MAX_ROWS


def _tallies_fit(feature: Feature, baseline: FrozenBaseline) -> bool:
    def fits(tally: CellCounts | None) -> bool:
        return (
            tally is not None
            and len(tally.counts) == own_cells(feature) + 2
            and len(tally.sums) in (0, own_cells(feature))
            and _are_counts(tally.counts)
            and any(tally.counts)
            and all(map(math.isfinite, (*tally.sums, tally.squares)))
        )

    labelled = (feature.good, feature.bad) if baseline.label else ()
    return all(map(fits, (feature.rows, *labelled))) and sum(feature.rows.counts) == baseline.rows
