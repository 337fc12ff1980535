"""Turn one column into a feature of a baseline: its kind, its bins and its counts."""

import dataclasses
from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from streamdrift.core.baseline import scorecard_bins
from streamdrift.core.baseline.columns import (
    MAX_CATEGORIES,
    Column,
    DistinctValues,
    Skipped,
    guess_kind,
)
from streamdrift.core.baseline.identifiers import personal_numbers, personal_text
from streamdrift.core.baseline.label_column import LabelledRows
from streamdrift.core.baseline.loan_rows import LoanRows
from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.core.baseline.score_bands import rows_by_band
from streamdrift.core.baseline.stray_numbers import stray_numbers
from streamdrift.core.histogram.bins import cut_numeric
from streamdrift.core.histogram.layout import INVALID_CELL, HistogramLayout
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.schema.baseline import (
    Categorical,
    CellCounts,
    Feature,
    Numeric,
)
from streamdrift.core.schema.scorecard import Characteristic
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.parsing import INVALID_NUMBER
from streamdrift.core.values.privacy import MIN_LOANS_TO_NAME, digest
from streamdrift.errors import InputError

MAX_CATEGORY_BINS = 30
MAX_VALUE = 1e100  # beyond this, sums of squares would overflow
PERSONAL_DATA = "personal data"


def with_bands(
    outcomes: LabelledRows, column: Column, options: BaselineOptions, loans: LoanRows
) -> LabelledRows:
    """Split the labelled rows by score band, for which the score is cut before the features."""
    score = build_feature(column, options, loans, None, [])
    assert isinstance(score, Numeric)
    numbers = _without_strays(column, score.special, loans, [])
    by_band = rows_by_band(score, numbers, np.append(outcomes.good, outcomes.bad))
    return dataclasses.replace(outcomes, by_band=by_band)


def _kind(
    column: Column, options: BaselineOptions, loans: LoanRows, declared: bool
) -> str | Skipped:
    """Decide whether a column is numeric or categorical. One that is declared is never skipped."""
    kind = "categorical" if column.name in options.categorical else guess_kind(column)
    if column.name == options.score:
        return "numeric"
    if isinstance(kind, Skipped) and declared:
        mostly_numbers = np.isfinite(column.numbers).sum() > np.isinf(column.numbers).sum()
        return "numeric" if mostly_numbers else "categorical"
    if isinstance(kind, Skipped) or declared:
        return kind
    personal = personal_numbers if kind == "numeric" else personal_text
    if holds := personal(column, loans):
        return Skipped(f"{PERSONAL_DATA}: {holds}. To keep it, list it in --features")
    return kind


def build_feature(
    column: Column,
    options: BaselineOptions,
    loans: LoanRows,
    outcomes: LabelledRows | None,
    notes: list[str],
) -> Feature | Skipped:
    """Build and count one feature, or say why its column is skipped. This may add to `notes`."""
    column = dataclasses.replace(column, levels=cache(column.levels))
    name, is_score = column.name, column.name == options.score
    special = [*options.special.get(None, ()), *options.special.get(name, ())]
    characteristic = next((each for each in options.scorecard if each.name == name), None)
    named = (options.score, *options.features, *options.categorical, *options.special)
    declared = bool(characteristic) or name in named
    kind: str | Skipped
    if characteristic:
        characteristic = scorecard_bins.with_codes(characteristic, special)
        kind = "numeric" if scorecard_bins.is_numeric(characteristic) else "categorical"
    else:
        kind = _kind(column, options, loans, declared)
    if isinstance(kind, Skipped):
        return kind

    if kind == "categorical":
        if name in options.special and not characteristic:
            raise InputError(
                f"--special: {name!r} is categorical, so each value has a bin already."
            )
        rare = {} if name in options.categorical else _rare_categories(column.levels(), loans)
        if rare and not characteristic and len(rare) == len(column.levels().frequency):
            notes.append(
                f"Fewer than {MIN_LOANS_TO_NAME} loans show each category of {name!r}, so they "
                "all share one bin. To name them and tell them apart, add it to --categorical."
            )
        return _categorical(name, column.levels(), rare, characteristic, outcomes)

    special += scorecard_bins.codes_of(characteristic) if characteristic else []
    too_large = column.numbers[np.abs(column.numbers) > MAX_VALUE]
    if huge := set(too_large[np.isfinite(too_large)].tolist()) - set(special):
        raise InputError(
            f"{name!r} holds {max(huge, key=abs)!r}, too large to be a measurement. "
            "If it is a code, declare it with --special."
        )
    numbers = _without_strays(column, special, loans, notes)
    finite = numbers[np.isfinite(numbers)]
    edges = scorecard_bins.edges_of(characteristic) if characteristic else None
    numeric = cut_numeric(name, finite, special, options.bins, options.binning, is_score, edges)
    if numeric is None and declared:
        raise InputError(f"{name!r} holds no ordinary number, so it cannot be cut into bins.")
    if numeric is None:
        return Skipped("only special values")
    if characteristic:
        notes += scorecard_bins.ambiguities(characteristic, finite[~np.isin(finite, special)])
        numeric = scorecard_bins.on_numeric(numeric, characteristic)
    batch = EventBatch.anonymous(numbers[np.newaxis], np.empty((0, numbers.size), np.int64))
    return _with_counts(numeric, HistogramLayout([numeric]), batch, outcomes, is_score)


def _without_strays(
    column: Column, special: Sequence[float], loans: LoanRows, notes: list[str]
) -> Floats:
    """Return the column's numbers, with those that may be a person's marked as invalid."""
    strays = stray_numbers(column.numbers, special, loans)
    if not strays.size:
        return column.numbers
    is_stray = np.isin(column.numbers, strays)
    notes.append(
        f"In {is_stray.sum():,} of its rows, {column.name!r} holds a long number far beyond all "
        "its other values. That may be a card or phone number, so it counts as invalid and is not "
        "stored. If it is a code, declare it with --special."
    )
    return np.where(is_stray, INVALID_NUMBER, column.numbers)


def _rare_categories(levels: DistinctValues, loans: LoanRows) -> dict[str, int]:
    """Return the categories that too few loans show to be named, with the loans of each."""
    counts = loans.by_category(levels)
    return {name: count for name, count in counts.items() if count < MIN_LOANS_TO_NAME}


def _categorical(
    name: str,
    levels: DistinctValues,
    rare: Mapping[str, int],
    characteristic: Characteristic | None,
    outcomes: LabelledRows | None,
) -> Feature:
    """Build and count a categorical feature."""
    frequency = levels.frequency
    if len(frequency) > MAX_CATEGORIES:
        raise InputError(f"{name!r} has over {MAX_CATEGORIES:,} categories, which is the limit.")
    if characteristic:
        feature = scorecard_bins.on_categorical(name, frequency, characteristic, rare)
    else:
        ranked = sorted(frequency.keys() - rare.keys(), key=lambda each: (-frequency[each], each))
        feature = Categorical(
            name=name,
            categories=tuple(ranked[:MAX_CATEGORY_BINS]),
            others=tuple(sorted([*ranked[MAX_CATEGORY_BINS:], *rare])),
            singletons=sum(rows == 1 for rows in frequency.values()),
        )
    feature = _with_digests(feature, rare, frequency)
    layout = HistogramLayout([feature])
    cells = layout.category_cells(0, levels.names)[levels.codes]
    batch = EventBatch.anonymous(np.empty((0, cells.size)), cells[np.newaxis])
    return _with_counts(feature, layout, batch, outcomes, is_score=False)


def _with_digests(
    feature: Categorical, rare: Mapping[str, int], rows: Mapping[str, int]
) -> Categorical:
    """Replace the rare names among a feature's `others` by their digests."""
    hidden = [name for name in feature.others if name in rare]
    if not hidden:
        return feature
    return replace(
        feature,
        others=tuple(name for name in feature.others if name not in rare),
        rare=tuple(sorted(set(map(digest, hidden)))),
        # New loans bring new names, so all the rows of a name that one loan shows count.
        singletons=sum(rows[name] for name in hidden if rare[name] == 1),
    )


def _with_counts(
    feature: Feature,
    layout: HistogramLayout,
    batch: EventBatch,
    outcomes: LabelledRows | None,
    is_score: bool,
) -> Feature:
    """Count the baseline's rows with the same code that counts a stream."""

    def cell_counts(rows: EventBatch, with_sums: bool) -> CellCounts:
        counts = layout.count(rows)
        cells = tuple(counts.cells[0].tolist())
        if not with_sums:
            return CellCounts(cells)
        return CellCounts(
            cells,
            tuple(counts.histograms.sums[0, :INVALID_CELL].tolist()),
            float(counts.histograms.squares[0]),
        )

    def bins(rows: Ints) -> tuple[int, ...]:
        return tuple(layout.bins(layout.count(batch.take(rows)).cells)[0].tolist())

    rows = cell_counts(batch, with_sums=isinstance(feature, Numeric))
    return replace(
        feature,
        bins=dict(
            zip(layout.labels[0], layout.bins(np.array([rows.counts]))[0].tolist(), strict=True)
        ),
        rows=rows,
        good=cell_counts(batch.take(outcomes.good), is_score) if outcomes else None,
        bad=cell_counts(batch.take(outcomes.bad), is_score) if outcomes else None,
        by_band=tuple(map(bins, outcomes.by_band)) if outcomes else (),
    )
