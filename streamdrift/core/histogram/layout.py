"""A baseline's cells laid out as rectangular arrays, so that all features are handled at once.

Each feature has a row: its own cells from the left, then empty padding, then invalid and missing.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from operator import itemgetter
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from streamdrift.core.histogram.bins import (
    bin_index,
    bin_labels,
    cell_members,
    fault_limits,
    show_number,
)
from streamdrift.core.histogram.summary import EventBatch, Summary
from streamdrift.core.schema.baseline import Categorical, CellCounts, Feature, Numeric
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.loans import NO_ID, DistinctLoans, Hashes
from streamdrift.core.values.parsing import INVALID_CATEGORY, category
from streamdrift.core.values.privacy import digest

INVALID_CELL = -2
MISSING_CELL = -1
_LONGEST_NAME = 100
_MAX_REMEMBERED_NAMES = 200_000  # of one feature: twice as many as a baseline can hold
_MAX_CHANCE_OF_TWINS = 0.001
_RESERVED_LABELS = ("other", "unseen", "missing", "invalid")


@dataclass(frozen=True)
class Grouping:
    """Adds cells up into bins, row by row. Cells whose bin is negative are left out."""

    bin_of_cell: Ints

    def __call__(self, cells: Ints) -> Ints:
        rows, width = len(cells), self.bin_of_cell.max(initial=0) + 2
        slots = self.bin_of_cell + 1 + np.arange(rows)[:, None] * width
        totals = np.bincount(slots.ravel(), cells.ravel(), rows * width)
        return totals.reshape(rows, width)[:, 1:].astype(np.int64)


def own_cells(feature: Feature) -> int:
    return len(feature.cuts) + 1 if isinstance(feature, Numeric) else len(feature.categories) + 2


class HistogramLayout:
    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = tuple(features)
        self.numeric = [each for each in features if isinstance(each, Numeric)]
        self.categorical = [each for each in features if isinstance(each, Categorical)]
        is_numeric = np.array([isinstance(each, Numeric) for each in features])
        self.numeric_rows = np.flatnonzero(is_numeric)
        self.categorical_rows = np.flatnonzero(~is_numeric)
        self.width = max(map(own_cells, features)) + 2

        shape = (len(self.numeric), self.width)
        self.upper = np.full(shape, np.finfo(np.float64).max)
        self.upper[:, INVALID_CELL], self.upper[:, MISSING_CELL] = np.inf, np.nan  # as they sort
        self.anchor = np.zeros(shape)
        self.below = np.zeros(shape)  # from the cell's lower end to its anchor; 0 if it has none
        self.above = np.zeros(shape)
        self.ordinary = np.zeros(shape, dtype=bool)
        self.ranged = np.zeros(shape, dtype=bool)  # ordinary, and not one value's own
        self.labels: list[list[str]] = [[] for _ in features]
        self.bins = Grouping(np.full((len(features), self.width), -1))
        self.tail_bins = Grouping(np.full(shape, -1))
        # Two bins: sound, and missing, invalid, unseen or far outside the baseline's range.
        self.faults = Grouping(np.zeros((len(features), self.width), dtype=np.int64))
        self.faults.bin_of_cell[:, INVALID_CELL:] = 1
        for row, numeric in enumerate(self.numeric):
            self._lay_numeric(row, numeric)
        for row, categorical in zip(self.categorical_rows.tolist(), self.categorical, strict=True):
            labels = [*map(_category_label, categorical.categories), "other", "unseen"]
            self._lay_bins(row, labels, np.arange(len(labels)))

        self.unseen_cell = np.array([own_cells(each) - 1 for each in self.categorical], np.int64)
        self.faults.bin_of_cell[self.categorical_rows, self.unseen_cell] = 1
        self.points = np.full((len(features), self.bins.bin_of_cell.max() + 1), np.nan)
        for points, each in zip(self.points, features, strict=True):
            if each.card:
                points[: len(each.card.points)] = np.array(each.card.points, dtype=np.float64)
        self._known = [self._cells_by_name(each) for each in self.categorical]
        self._rare = [frozenset(each.rare) for each in self.categorical]

    def _lay_numeric(self, row: int, feature: Numeric) -> None:
        cuts, own = np.array(feature.cuts), own_cells(feature)
        frequent, special = cuts.searchsorted(feature.frequent), cuts.searchsorted(feature.special)
        member = cell_members(feature)
        # Above the baseline's range, the upper cut may be as far off as a code like 9999999999.
        lower = np.append(-np.inf, cuts)
        anchor = np.where((lower >= feature.maximum) | np.isinf(member), lower, member)
        anchor[special] = feature.special
        self.upper[row, : own - 1] = cuts
        self.anchor[row, :own] = anchor
        self.below[row, 1:own] = anchor[1:] - cuts
        self.above[row, : own - 1] = cuts - anchor[:-1]
        self.ordinary[row, :own] = True
        self.ordinary[row, special] = False
        self.ranged[row] = self.ordinary[row]
        self.ranged[row, frequent] = False

        labels, bins = bin_labels(feature.binning), bin_index(feature.binning, member)
        bins[special] = len(labels) + np.arange(special.size)
        labels += [f"special {show_number(code)}" for code in feature.special]
        self._lay_bins(self.numeric_rows[row], labels, bins)
        low, high = fault_limits(feature.minimum, feature.maximum)
        far = self.ordinary[row, :own] & ((member <= low) | (member > high))
        self.faults.bin_of_cell[self.numeric_rows[row], :own] = far
        if feature.tail:
            in_tail = self.ordinary[row, :own] & (member != feature.dominant)
            tail_bins = np.where(in_tail, bin_index(feature.tail, member), -1)
            self.tail_bins.bin_of_cell[row, :own] = tail_bins

    def _lay_bins(self, row: int, labels: list[str], bin_of_own_cell: Ints) -> None:
        self.labels[row] = [*labels, "missing", "invalid"]
        bins = [*bin_of_own_cell.tolist(), len(labels) + 1, len(labels)]
        if card := self.features[row].card:
            self.labels[row], bins = list(card.labels), list(card.bin_of_cell)
        self.bins.bin_of_cell[row, : bin_of_own_cell.size] = bins[:INVALID_CELL]
        self.bins.bin_of_cell[row, INVALID_CELL:] = bins[INVALID_CELL:]

    def _cells_by_name(self, feature: Categorical) -> dict[object, int]:
        own = {name: cell for cell, name in enumerate(feature.categories)}
        return {
            **dict.fromkeys(feature.others, len(feature.categories)),
            **{name: own[feature.aliases.get(name, name)] for name in (*own, *feature.aliases)},
            None: self.width + MISSING_CELL,
            INVALID_CATEGORY: self.width + INVALID_CELL,
        }

    def category_cells(self, row: int, values: Sequence[object]) -> Ints:
        """The cell of each scalar value of the `row`th categorical feature."""
        known = self._known[row]
        with suppress(KeyError):  # as a rule, each is already spelled as a known name
            return _looked_up(known, values)
        distinct = set(values)
        if not distinct.isdisjoint((0, 1)) and len(set(map(type, values)) - {type(None)}) > 1:
            values = list(map(category, values))  # as keys, True and 1 would be the same
            distinct = set(values)
        cells = {}
        for value in distinct:
            name = category(value)
            cells[value] = known[name] if name in known else self._cell_by_digest(row, str(name))
        return _looked_up(cells, values)

    def _cell_by_digest(self, row: int, name: str) -> int:
        """The cell of a name that the baseline does not list: `other` if it is rare, or unseen.

        A rare name is remembered, in memory only, so that its next events take the quick path.
        """
        if not self._rare[row] or digest(name) not in self._rare[row]:
            return int(self.unseen_cell[row])
        other = len(self.categorical[row].categories)
        if len(self._known[row]) < _MAX_REMEMBERED_NAMES:
            self._known[row][name] = other
        return other

    def batch(
        self, numbers: Floats, categories: Sequence[Sequence[object]], loans: Hashes
    ) -> EventBatch:
        """Events from a row for each numeric feature, and the values of each categorical one."""
        cells = np.empty((len(self.categorical), loans.size), dtype=np.int64)
        for row, values in enumerate(categories):
            cells[row] = self.category_cells(row, values)
        return self.batch_of_cells(numbers, cells, lambda row, at: categories[row][at], loans)

    def batch_of_cells(
        self, numbers: Floats, cells: Ints, value: Callable[[int, int], object], loans: Hashes
    ) -> EventBatch:
        """`value` gives an event's value of a categorical feature, to name it if it is unseen."""
        unseen = np.empty(loans.size, dtype=object)
        batch = EventBatch(numbers, cells, loans, unseen)
        is_unseen = cells == self.unseen_cell[:, None]
        if not is_unseen.any():
            return batch
        shown_by = loans.copy()
        if (anonymous := np.flatnonzero(is_unseen.any(axis=0) & (loans == NO_ID))).size:
            shown_by[anonymous] = self._loans_by_values(batch.take(anonymous))
        for at in np.flatnonzero(is_unseen).tolist():
            row, event = divmod(at, loans.size)
            name = str(category(value(row, event)))[:_LONGEST_NAME]
            sighted = (int(self.categorical_rows[row]), name, int(shown_by[event]))
            unseen[event] = (*(unseen[event] or ()), sighted)
        return batch

    def _loans_by_values(self, batch: EventBatch) -> Hashes:
        """Stand-ins for ids, so that one loan sent ten times does not get a category named.

        Events with the same values are one loan if the baseline says that two loans would hardly
        share their numbers. Otherwise it cannot be told, and the event gets NO_ID.
        """
        cells = self.cells_of(batch)[self.numeric_rows]
        chance = np.take_along_axis(self._chance_of_value, cells, axis=1).prod(axis=0)
        values = np.vstack([np.nan_to_num(batch.numbers) + 0.0, batch.categories]).T.copy()
        hashes = np.fromiter(map(xxh3_64_intdigest, values), np.uint64, len(batch))
        return np.where(chance <= _MAX_CHANCE_OF_TWINS, hashes, np.uint64(NO_ID))

    @cached_property
    def _chance_of_value(self) -> Floats:
        """By numeric feature and cell, the chance that another loan has the very same value.

        It is taken as 0 in the ranges of a continuous feature. It is 1 for a special code, a gap
        or a new value of a discrete feature, since a release may give those to every loan.
        """
        rows = self.from_tallies([each.rows for each in self.features]).cells[self.numeric_rows]
        shares = rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)
        is_continuous = (shares * self.ranged).sum(axis=1, keepdims=True) > 0.1
        in_a_range = np.where(is_continuous, 0.0, 1.0)
        return np.where(self.ranged, in_a_range, np.where(self.ordinary, shares, 1.0))

    def cells_of(self, batch: EventBatch) -> Ints:
        """Each event's cell, in a row for each feature. `count` is far quicker for totals."""
        cells = np.empty((len(self.features), len(batch)), dtype=np.int64)
        cells[self.categorical_rows] = batch.categories
        for row, upper, numbers in zip(self.numeric_rows, self.upper, batch.numbers, strict=True):
            cells[row] = upper.searchsorted(np.where(numbers == -np.inf, np.inf, numbers))
        return cells

    def spread(self, rows: Ints, values: NDArray[Any], fill: float = np.nan) -> NDArray[Any]:
        """Figures of some features, with a filler for each of the others."""
        everywhere = np.full((len(self.features), *values.shape[1:]), fill)
        everywhere[rows] = values
        return everywhere

    def empty(self) -> Summary:
        cells = np.zeros((len(self.features), self.width), dtype=np.int64)
        return Summary(cells, np.zeros(self.anchor.shape), np.zeros(len(self.numeric)))

    def count(self, batch: EventBatch) -> Summary:
        counts = self.empty()
        slots = batch.categories + self.categorical_rows[:, None] * self.width
        counts.cells.ravel()[:] = np.bincount(slots.ravel(), minlength=counts.cells.size)
        if self.numeric and len(batch):
            self._count_numbers(batch.numbers, counts)
        return replace(
            counts, loans=DistinctLoans.of(batch.loans), unseen=batch.unseen_categories()
        )

    def _count_numbers(self, numbers: Floats, into: Summary) -> None:
        # Finding a few hundred cuts in the sorted values beats finding each value among the cuts.
        ordered = numbers.copy("C")
        ordered.sort(axis=1)
        if (ordered[:, 0] == -np.inf).any():
            ordered = np.sort(np.where(ordered == -np.inf, np.inf, ordered), axis=1)
        ends = [
            row.searchsorted(upper, "right") for row, upper in zip(ordered, self.upper, strict=True)
        ]
        cells = np.diff(ends, axis=1, prepend=0)
        into.cells[self.numeric_rows] = cells

        used = np.flatnonzero(cells)
        sizes, ranged = cells.ravel()[used], self.ranged.ravel()[used]
        starts = sizes.cumsum() - sizes
        offsets = ordered.ravel()
        with np.errstate(over="ignore", invalid="ignore"):
            offsets -= np.repeat(self.anchor.ravel()[used], sizes)
            into.sums.ravel()[used[ranged]] = np.add.reduceat(offsets, starts)[ranged]
            squares = np.add.reduceat(np.square(offsets, out=offsets), starts)[ranged]
        into.squares[:] = np.bincount(used[ranged] // self.width, squares, len(self.numeric))

    def from_tallies(self, tallies: Sequence[CellCounts]) -> Summary:
        counts = self.empty()
        for row, tally in enumerate(tallies):
            counts.cells[row, : len(tally.counts) - 2] = tally.counts[:INVALID_CELL]
            counts.cells[row, INVALID_CELL:] = tally.counts[INVALID_CELL:]
        for row, tally in enumerate(tallies[at] for at in self.numeric_rows.tolist()):
            counts.sums[row, : len(tally.sums)] = tally.sums
            counts.squares[row] = tally.squares
        return counts


def _looked_up(cells: Mapping[object, int], values: Sequence[object]) -> Ints:
    """Twice as quick as `np.fromiter` over a `map`."""
    found = itemgetter(*values)(cells) if len(values) > 1 else [cells[each] for each in values]
    return np.frombuffer(Struct(f"{len(values)}q").pack(*found), np.int64)


def _category_label(name: str) -> str:
    """Quote a category that could be taken for one of the bins that every feature has."""
    return f'"{name}"' if name in _RESERVED_LABELS or name.startswith('"') else name
