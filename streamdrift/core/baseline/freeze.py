"""Turn a table's columns into a baseline."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from msgspec.structs import replace

from streamdrift.core.arrays import Ints
from streamdrift.core.baseline import card_bins as cards
from streamdrift.core.baseline.bins import cut_numeric
from streamdrift.core.baseline.columns import MOST_CATEGORIES, Column, Levels, Skipped, guess_kind
from streamdrift.core.baseline.identifiers import personal_numbers, personal_text
from streamdrift.core.baseline.loan_rows import LoanRows
from streamdrift.core.baseline.recipe import Recipe, resolve
from streamdrift.core.baseline.schema import (
    Baseline,
    Categorical,
    Direction,
    Feature,
    Label,
    Numeric,
    Tally,
)
from streamdrift.core.baseline.scorecard import Characteristic
from streamdrift.core.counting.counts import Batch
from streamdrift.core.counting.grid import INVALID, Grid
from streamdrift.core.loans import NO_ID, Hashes
from streamdrift.core.outcomes import ranking
from streamdrift.core.outcomes.scale import rows_by_band
from streamdrift.core.privacy import MIN_LOANS_TO_NAME, digest
from streamdrift.core.values import category
from streamdrift.errors import InputError, listing

NAMED_CATEGORIES = 30
MOST_FEATURES = 5_000
LARGEST_VALUE = 1e100  # beyond this, sums of squares would overflow
PERSONAL_DATA = "personal data"

_SINGLE_ROW = np.newaxis


@dataclass(frozen=True)
class Frozen:
    baseline: Baseline
    columns: Sequence[str]
    skipped: dict[str, str]  # the reason, by column
    score_auc: float | None  # with a higher score read as riskier
    notes: Sequence[str]


@dataclass(frozen=True)
class _Outcomes:
    label: Label
    good: Ints  # row numbers
    bad: Ints
    by_band: Sequence[Ints] = ()  # both, by the score's band


def freeze(names: Sequence[str], read: Callable[[str], Column], recipe: Recipe) -> Frozen:
    """Build a baseline. Columns are read one at a time, and only if they are needed."""
    recipe = resolve(recipe, names)
    outcomes = _outcomes(read(recipe.label), recipe.bad) if recipe.label else None
    if outcomes and recipe.score:
        outcomes = _banded(outcomes, read(recipe.score), recipe)
    ids = read(recipe.id).loans() if recipe.id else None
    loans, loan_rows = None, LoanRows()
    if ids is not None:
        loans = _loans(ids)
        refuse_few_loans(str(recipe.id), loans, ids.size)
        loan_rows = LoanRows.of(ids, loans)
    features: list[Feature] = []
    skipped: dict[str, str] = {}
    notes: list[str] = []
    for name in names:
        if name in (recipe.label, recipe.id, recipe.time):
            continue
        if name != recipe.score and name in recipe.exclude:
            skipped[name] = "in --exclude"
        elif name != recipe.score and recipe.features and name not in recipe.features:
            skipped[name] = "not in --features"
        elif isinstance(made := _feature(read(name), recipe, loan_rows, outcomes, notes), Skipped):
            skipped[name] = made.reason
        else:
            features.append(made)
        if len(features) > MOST_FEATURES:
            raise InputError(f"There are over {MOST_FEATURES:,} features. Choose with --features.")
    if not features:
        reasons = "; ".join(f"{name!r}: {reason}" for name, reason in list(skipped.items())[:10])
        raise InputError(f"No column can be monitored ({reasons or 'each has another role'}).")
    if personal := [name for name, why in skipped.items() if why.startswith(PERSONAL_DATA)]:
        notes.append(
            f"Skipped as personal data: {listing(personal, most=len(personal))}. To keep a "
            "column, list it in --features or, if it holds codes, in --categorical."
        )

    auc = next((_auc(each) for each in features if each.name == recipe.score), None)
    learned: Direction | None = None if auc is None else "bad" if auc >= 0.5 else "good"
    baseline = Baseline(
        rows=sum(features[0].rows.counts),
        score=recipe.score,
        higher_is=recipe.higher_is or learned,
        label=outcomes.label if outcomes else None,
        id=recipe.id,
        loans=loans,
        bad_loans=_loans(ids[outcomes.bad]) if ids is not None and outcomes else None,
        time=recipe.time,
        features=tuple(features),
    )
    return Frozen(baseline, names, skipped, auc, notes)


def _banded(outcomes: _Outcomes, column: Column, recipe: Recipe) -> _Outcomes:
    score = _feature(column, recipe, LoanRows(), None, [])
    rows = np.append(outcomes.good, outcomes.bad)
    assert not isinstance(score, Skipped)
    by_band = rows_by_band(score, column.numbers, rows)
    return _Outcomes(outcomes.label, outcomes.good, outcomes.bad, by_band)


def _kind(column: Column, recipe: Recipe, loans: LoanRows, declared: bool) -> str | Skipped:
    kind = "categorical" if column.name in recipe.categorical else guess_kind(column)
    if column.name == recipe.score:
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
    column: Column, recipe: Recipe, loans: LoanRows, outcomes: _Outcomes | None, notes: list[str]
) -> Feature | Skipped:
    column = dataclasses.replace(column, levels=cache(column.levels))
    name, is_score = column.name, column.name == recipe.score
    special = [*recipe.special.get(None, ()), *recipe.special.get(name, ())]
    card = next((cards.with_codes(c, special) for c in recipe.scorecard if c.name == name), None)
    named = (recipe.score, *recipe.features, *recipe.categorical, *recipe.special)
    declared = bool(card) or name in named
    if card:
        kind: str | Skipped = "numeric" if cards.is_numeric(card) else "categorical"
    elif isinstance(kind := _kind(column, recipe, loans, declared), Skipped):
        return kind

    if kind == "categorical":
        if name in recipe.special and not card:
            raise InputError(
                f"--special: {name!r} is categorical, so each value has a bin already."
            )
        rare = {} if name in recipe.categorical else _rare_categories(column.levels(), loans)
        if rare and not card and len(rare) == len(column.levels().frequency):
            notes.append(
                f"Fewer than {MIN_LOANS_TO_NAME} loans show each category of {name!r}, so they "
                "all share one bin. To name them and tell them apart, add it to --categorical."
            )
        return _categorical(name, column.levels(), rare, card, outcomes)

    finite = column.numbers[np.isfinite(column.numbers)]
    special += cards.codes_of(card) if card else []
    if huge := set(finite[np.abs(finite) > LARGEST_VALUE].tolist()) - set(special):
        raise InputError(
            f"{name!r} holds {max(huge, key=abs)!r}, too large to be a measurement. "
            "If it is a code, declare it with --special."
        )
    edges = cards.edges_of(card) if card else None
    numeric = cut_numeric(name, finite, special, recipe.bins, recipe.binning, is_score, edges)
    if numeric is None and declared:
        raise InputError(f"{name!r} holds no ordinary number, so it cannot be cut into bins.")
    if numeric is None:
        return Skipped("only special values")
    if card:
        notes += cards.doubts(card, finite[~np.isin(finite, special)])
        numeric = cards.on_numeric(numeric, card)
    batch = Batch.anonymous(
        column.numbers[_SINGLE_ROW], np.empty((0, column.numbers.size), np.int64)
    )
    return _counted(numeric, Grid([numeric]), batch, outcomes, is_score)


def _rare_categories(levels: Levels, loans: LoanRows) -> dict[str, int]:
    """The number of loans of each category that too few show for it to be named."""
    counts = loans.by_category(levels)
    return {name: count for name, count in counts.items() if count < MIN_LOANS_TO_NAME}


def _categorical(
    name: str,
    levels: Levels,
    rare: Mapping[str, int],
    card: Characteristic | None,
    outcomes: _Outcomes | None,
) -> Feature:
    frequency = levels.frequency
    if len(frequency) > MOST_CATEGORIES:
        raise InputError(f"{name!r} has over {MOST_CATEGORIES:,} categories, which is the limit.")
    if card:
        feature = cards.on_categorical(name, frequency, card, rare)
    else:
        ranked = sorted(frequency.keys() - rare.keys(), key=lambda each: (-frequency[each], each))
        feature = Categorical(
            name=name,
            categories=tuple(ranked[:NAMED_CATEGORIES]),
            others=tuple(sorted([*ranked[NAMED_CATEGORIES:], *rare])),
            singletons=sum(rows == 1 for rows in frequency.values()),
        )
    feature = _with_digests(feature, rare, frequency)
    grid = Grid([feature])
    cells = grid.category_cells(0, levels.names)[levels.codes]
    batch = Batch.anonymous(np.empty((0, cells.size)), cells[_SINGLE_ROW])
    return _counted(feature, grid, batch, outcomes, is_score=False)


def _with_digests(
    feature: Categorical, rare: Mapping[str, int], rows: Mapping[str, int]
) -> Categorical:
    """Replace the rare names among its `others` by their digests."""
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


def _counted(
    feature: Feature, grid: Grid, batch: Batch, outcomes: _Outcomes | None, is_score: bool
) -> Feature:
    """Count the baseline's rows with the same code that counts a stream."""

    def tally(rows: Batch, with_sums: bool) -> Tally:
        counts = grid.count(rows)
        cells = tuple(counts.cells[0].tolist())
        if not with_sums:
            return Tally(cells)
        return Tally(cells, tuple(counts.sums[0, :INVALID].tolist()), float(counts.squares[0]))

    def bins(rows: Ints) -> tuple[int, ...]:
        return tuple(grid.bins(grid.count(batch.take(rows)).cells)[0].tolist())

    rows = tally(batch, with_sums=isinstance(feature, Numeric))
    return replace(
        feature,
        bins=dict(zip(grid.labels[0], grid.bins(np.array([rows.counts]))[0].tolist(), strict=True)),
        rows=rows,
        good=tally(batch.take(outcomes.good), is_score) if outcomes else None,
        bad=tally(batch.take(outcomes.bad), is_score) if outcomes else None,
        by_band=tuple(map(bins, outcomes.by_band)) if outcomes else (),
    )


def _outcomes(column: Column, declared: Sequence[str]) -> _Outcomes:
    levels = column.levels()
    seen = sorted(levels.frequency)
    place, holds = f"--label {column.name!r}", f"It holds {listing(seen) or 'nothing'}."
    if len(seen) > 100:
        raise InputError(f"{place} has over 100 different values, too many for an outcome.")
    if not declared and not set(seen) <= {"0", "1", "false", "true"}:
        raise InputError(f"{place}: say which values are defaults with --bad. {holds}")
    bad = {str(category(value)) for value in declared} or {"1", "true"} & set(seen)
    if not bad or not bad <= set(seen):
        absent = listing(sorted(bad - set(seen))) or "1 or true"
        raise InputError(f"{place} has no row with the bad value {absent}. {holds}")
    if not (good := set(seen) - bad):
        raise InputError(f"{place} has no good row. {holds}")

    def rows_among(values: set[str]) -> Ints:
        return np.flatnonzero(np.array([name in values for name in levels.names])[levels.codes])

    label = Label(column.name, tuple(sorted(bad)), tuple(sorted(good)))
    return _Outcomes(label, rows_among(good), rows_among(bad))


def refuse_few_loans(column: str, loans: float, rows: int) -> None:
    """Tests count a loan once, so ids that were masked or cut short would mute every alert."""
    if loans < 20 and rows > 100 * loans:
        raise InputError(
            f"{column!r} cannot be the loans' ids: it has {loans:.0f} different values in "
            f"{rows:,} rows. Name another column with --id, or remove this one."
        )


def _loans(ids: Hashes) -> int:
    """Distinct ids. A row without one is taken to be a loan of its own."""
    named = np.sort(ids[ids != NO_ID])
    return ids.size - int((named[1:] == named[:-1]).sum())


def _auc(score: Feature) -> float | None:
    """The chance that a bad row has a higher score than a good one. Ties count half."""
    if not (score.good and score.bad):
        return None
    ordinary = Grid([score]).ordinary[0]
    good, bad = (np.array(tally.counts, float) * ordinary for tally in (score.good, score.bad))
    return ranking.auc(good, bad) if good.any() and bad.any() else None
