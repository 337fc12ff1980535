"""Turn a table's columns into a baseline."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
from streamdrift.core.baseline.loan_rows import LoanRows
from streamdrift.core.baseline.options import BaselineOptions, resolve
from streamdrift.core.baseline.score_bands import rows_by_band
from streamdrift.core.baseline.stray_numbers import stray_numbers
from streamdrift.core.histogram.bins import cut_numeric
from streamdrift.core.histogram.layout import INVALID_CELL, HistogramLayout
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.schema.baseline import (
    Categorical,
    CellCounts,
    Feature,
    FrozenBaseline,
    LabelDefinition,
    Numeric,
)
from streamdrift.core.schema.scorecard import Characteristic
from streamdrift.core.stats import ranking
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.loans import NO_ID, Hashes
from streamdrift.core.values.parsing import INVALID_NUMBER, category
from streamdrift.core.values.privacy import MIN_LOANS_TO_NAME, digest
from streamdrift.errors import InputError, listing

MAX_CATEGORY_BINS = 30
MAX_FEATURES = 5_000
MAX_VALUE = 1e100  # beyond this, sums of squares would overflow
PERSONAL_DATA = "personal data"


@dataclass(frozen=True)
class BuildResult:
    """A new baseline, and what to tell the user about how it was built."""

    baseline: FrozenBaseline
    columns: Sequence[str]
    skipped: dict[str, str]  # the reason, by column
    score_auc: float | None  # with a higher score read as riskier
    notes: Sequence[str]


@dataclass(frozen=True)
class _Outcomes:
    """Says which of the table's rows are good and which are bad."""

    label: LabelDefinition
    good: Ints  # row numbers
    bad: Ints
    by_band: Sequence[Ints] = ()  # both, by the score's band


def freeze(
    names: Sequence[str], read: Callable[[str], Column], options: BaselineOptions
) -> BuildResult:
    """Build a baseline. Columns are read one at a time, and only if they are needed."""
    options = resolve(options, names)
    outcomes = _outcomes(read(options.label), options.bad) if options.label else None
    ids = read(options.id).loans() if options.id else None
    loans, loan_rows = None, LoanRows()
    if ids is not None:
        loans = _count_loans(ids)
        refuse_few_loans(str(options.id), loans, ids.size)
        loan_rows = LoanRows.of(ids, loans)
    if outcomes and options.score:
        outcomes = _with_bands(outcomes, read(options.score), options, loan_rows)
    features: list[Feature] = []
    skipped: dict[str, str] = {}
    notes: list[str] = []
    for name in names:
        if name in (options.label, options.id, options.time):
            continue
        if name != options.score and name in options.exclude:
            skipped[name] = "in --exclude"
        elif name != options.score and options.features and name not in options.features:
            skipped[name] = "not in --features"
        else:
            feature = _feature(read(name), options, loan_rows, outcomes, notes)
            if isinstance(feature, Skipped):
                skipped[name] = feature.reason
            else:
                features.append(feature)
        if len(features) > MAX_FEATURES:
            raise InputError(f"There are over {MAX_FEATURES:,} features. Choose with --features.")
    if not features:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(skipped.items())[:10])
        raise InputError(f"No column can be monitored ({reasons or 'each has another role'}).")
    if personal := [name for name, why in skipped.items() if why.startswith(PERSONAL_DATA)]:
        notes.append(
            f"Skipped as personal data: {listing(personal, most=len(personal))}. To keep a "
            "column, list it in --features or, if it holds codes, in --categorical."
        )

    auc = next((_auc(each) for each in features if each.name == options.score), None)
    higher_is = options.higher_is
    if higher_is is None and auc is not None:
        higher_is = "bad" if auc >= 0.5 else "good"
    baseline = FrozenBaseline(
        rows=sum(features[0].rows.counts),
        score=options.score,
        higher_is=higher_is,
        label=outcomes.label if outcomes else None,
        id=options.id,
        loans=loans,
        bad_loans=_count_loans(ids[outcomes.bad]) if ids is not None and outcomes else None,
        time=options.time,
        features=tuple(features),
    )
    return BuildResult(baseline, names, skipped, auc, notes)


def _with_bands(
    outcomes: _Outcomes, column: Column, options: BaselineOptions, loans: LoanRows
) -> _Outcomes:
    """Split the labelled rows by score band, for which the score is cut before the features."""
    score = _feature(column, options, loans, None, [])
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


def _feature(
    column: Column,
    options: BaselineOptions,
    loans: LoanRows,
    outcomes: _Outcomes | None,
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
    outcomes: _Outcomes | None,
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
    outcomes: _Outcomes | None,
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


def _outcomes(column: Column, declared: Sequence[str]) -> _Outcomes:
    """Read the label's column. `declared` are the values that the user says are bad."""
    levels = column.levels()
    seen = sorted(levels.frequency)
    frequent = [value for value in seen if levels.frequency[value] >= MIN_LOANS_TO_NAME]
    rare = [f"values that under {MIN_LOANS_TO_NAME} rows show"] if frequent != seen else []
    place = f"--label {column.name!r}"
    holds = f"It holds {' and '.join(filter(None, [listing(frequent), *rare])) or 'nothing'}."
    if len(seen) > 100:
        raise InputError(f"{place} has over 100 different values, too many for an outcome.")
    if not declared and not set(seen) <= {"0", "1", "false", "true"}:
        raise InputError(f"{place}: say which values are defaults with --bad. {holds}")
    bad = {str(category(value)) for value in declared} or {"1", "true"} & set(seen)
    if not bad or not bad <= set(seen):
        absent = listing(sorted(bad - set(seen))) or "1 or true"
        raise InputError(f"{place} has no row with the bad value {absent}. {holds}")
    good = set(seen) - bad
    if not good:
        raise InputError(f"{place} has no good row. {holds}")

    def rows_among(values: set[str]) -> Ints:
        return np.flatnonzero(np.array([name in values for name in levels.names])[levels.codes])

    label = LabelDefinition(column.name, tuple(sorted(bad)), tuple(sorted(good)))
    return _Outcomes(label, rows_among(good), rows_among(bad))


def refuse_few_loans(column: str, loans: float, rows: int) -> None:
    """Refuse ids that were masked or cut short, so that many loans share each.

    Tests of significance count a loan once, so such ids would mute every alert.
    """
    if loans < 20 and rows > 100 * loans:
        raise InputError(
            f"{column!r} cannot be the loans' ids: it has {loans:.0f} different values in "
            f"{rows:,} rows. Name another column with --id, or remove this one."
        )


def _count_loans(ids: Hashes) -> int:
    """Count the distinct ids. A row without one is taken to be a loan of its own."""
    named = np.sort(ids[ids != NO_ID])
    return ids.size - int((named[1:] == named[:-1]).sum())


def _auc(score: Feature) -> float | None:
    """Return the chance that a bad row has a higher score than a good one. Ties count half."""
    if not (score.good and score.bad):
        return None
    ordinary = HistogramLayout([score]).ordinary[0]
    good, bad = (np.array(side.counts, float) * ordinary for side in (score.good, score.bad))
    return ranking.auc(good, bad) if good.any() and bad.any() else None
