"""Lay out a baseline's cells as rectangular arrays, so that all features are counted at once.

A *cell* is a fine bin. A continuous feature has about 320, and each PSI bin is a sum of cells.
A feature's *row* is its index in the layout, and so its row in an array of shape (features, cells).
Each row holds the feature's own cells from the left, then empty padding, then invalid and missing.

Some arrays cover only the numeric features, or only the categorical ones. A feature's position in
those is its `index`, which `numeric_rows` and `categorical_rows` turn into its row.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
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
from streamdrift.core.histogram.summary import EventBatch, Histograms, Summary
from streamdrift.core.schema.baseline import Categorical, CellCounts, Feature, Numeric
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.loans import NO_ID, DistinctLoans, Hashes
from streamdrift.core.values.parsing import INVALID_CATEGORY, category
from streamdrift.core.values.privacy import digest

INVALID_CELL = -2
MISSING_CELL = -1
_MAX_NAME_LENGTH = 100
_MAX_REMEMBERED_NAMES = 200_000  # of one feature: twice as many as a baseline can hold
_MAX_CHANCE_OF_EQUAL_LOANS = 0.001
_RESERVED_LABELS = ("other", "unseen", "missing", "invalid")


@dataclass(frozen=True)
class CellsToBins:
    """Adds each feature's cells up into bins. Cells whose bin is negative are left out."""

    bin_of_cell: Ints  # (features, cells)

    def __call__(self, cells: Ints) -> Ints:
        """Turn counts of shape (features, cells) into counts of shape (features, bins)."""
        rows, width = len(cells), self.bin_of_cell.max(initial=0) + 2
        slots = self.bin_of_cell + 1 + np.arange(rows)[:, None] * width
        totals = np.bincount(slots.ravel(), cells.ravel(), rows * width)
        return totals.reshape(rows, width)[:, 1:].astype(np.int64)


def own_cells(feature: Feature) -> int:
    """Return the number of a feature's cells, without those for invalid and missing values."""
    return len(feature.cuts) + 1 if isinstance(feature, Numeric) else len(feature.categories) + 2


class HistogramLayout:
    """Says which cell each value falls in and which bin each cell is part of, and counts events."""

    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = tuple(features)
        self.numeric = [each for each in features if isinstance(each, Numeric)]
        self.categorical = [each for each in features if isinstance(each, Categorical)]
        is_numeric = np.array([isinstance(each, Numeric) for each in features])
        self.numeric_rows = np.flatnonzero(is_numeric)
        self.categorical_rows = np.flatnonzero(~is_numeric)
        self.width = max(map(own_cells, features)) + 2

        # These arrays have shape (numeric features, cells).
        shape = (len(self.numeric), self.width)
        self.upper = np.full(shape, np.finfo(np.float64).max)  # each cell's upper end, inclusive
        self.upper[:, INVALID_CELL], self.upper[:, MISSING_CELL] = np.inf, np.nan  # as they sort
        self.anchor = np.zeros(shape)  # the value from which a cell's sums are measured
        self.below = np.zeros(shape)  # from the cell's lower end to its anchor; 0 if it has none
        self.above = np.zeros(shape)  # from its anchor to its upper end
        self.ordinary = np.zeros(shape, dtype=bool)  # not special, invalid, missing or padding
        self.ranged = np.zeros(shape, dtype=bool)  # ordinary, and not reserved for a single value
        self.tail_bins = CellsToBins(np.full(shape, -1))

        self.labels: list[list[str]] = [[] for _ in features]  # by row, then bin
        self.bins = CellsToBins(np.full((len(features), self.width), -1))
        # Bin 1 is missing, invalid, unseen or far outside the baseline's range. Bin 0 is the rest.
        self.faults = CellsToBins(np.zeros((len(features), self.width), dtype=np.int64))
        self.faults.bin_of_cell[:, INVALID_CELL:] = 1
        for index, numeric in enumerate(self.numeric):
            self._lay_numeric(index, numeric)
        for row, categorical in zip(self.categorical_rows.tolist(), self.categorical, strict=True):
            labels = [*map(_category_label, categorical.categories), "other", "unseen"]
            self._lay_bins(row, labels, np.arange(len(labels)))

        self.unseen_cell = np.array([own_cells(each) - 1 for each in self.categorical], np.int64)
        self.faults.bin_of_cell[self.categorical_rows, self.unseen_cell] = 1
        # A scorecard's points, of shape (features, bins). NaN where a bin has none.
        self.points = np.full((len(features), self.bins.bin_of_cell.max() + 1), np.nan)
        for points, each in zip(self.points, features, strict=True):
            if each.card:
                points[: len(each.card.points)] = np.array(each.card.points, dtype=np.float64)
        self._known = [self._cells_by_name(each) for each in self.categorical]
        self._rare = [frozenset(each.rare) for each in self.categorical]

    def _lay_numeric(self, index: int, feature: Numeric) -> None:
        """Fill in one numeric feature's part of every array."""
        cuts, own = np.array(feature.cuts), own_cells(feature)
        frequent, special = cuts.searchsorted(feature.frequent), cuts.searchsorted(feature.special)
        member = cell_members(feature)
        # Above the baseline's range, the upper cut may be as far off as a code like 9999999999.
        lower = np.append(-np.inf, cuts)
        anchor = np.where((lower >= feature.maximum) | np.isinf(member), lower, member)
        anchor[special] = feature.special
        self.upper[index, : own - 1] = cuts
        self.anchor[index, :own] = anchor
        self.below[index, 1:own] = anchor[1:] - cuts
        self.above[index, : own - 1] = cuts - anchor[:-1]
        self.ordinary[index, :own] = True
        self.ordinary[index, special] = False
        self.ranged[index] = self.ordinary[index]
        self.ranged[index, frequent] = False

        labels, bins = bin_labels(feature.binning), bin_index(feature.binning, member)
        bins[special] = len(labels) + np.arange(special.size)
        labels += [f"special {show_number(code)}" for code in feature.special]
        self._lay_bins(self.numeric_rows[index], labels, bins)
        low, high = fault_limits(feature.minimum, feature.maximum)
        far = self.ordinary[index, :own] & ((member <= low) | (member > high))
        self.faults.bin_of_cell[self.numeric_rows[index], :own] = far
        if feature.tail:
            in_tail = self.ordinary[index, :own] & (member != feature.dominant)
            tail_bins = np.where(in_tail, bin_index(feature.tail, member), -1)
            self.tail_bins.bin_of_cell[index, :own] = tail_bins

    def _lay_bins(self, row: int, labels: list[str], bin_of_own_cell: Ints) -> None:
        """Set a feature's bins and their labels. A scorecard's take the place of those given."""
        self.labels[row] = [*labels, "missing", "invalid"]
        bins = [*bin_of_own_cell.tolist(), len(labels) + 1, len(labels)]
        if scorecard := self.features[row].card:
            self.labels[row], bins = list(scorecard.labels), list(scorecard.bin_of_cell)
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

    def category_cells(self, index: int, values: Sequence[object]) -> Ints:
        """Return the cell of each scalar value of one categorical feature."""
        known = self._known[index]
        with suppress(KeyError):  # as a rule, each is already spelled as a known name
            return _look_up(known, values)
        distinct = set(values)
        if not distinct.isdisjoint((0, 1)) and len(set(map(type, values)) - {type(None)}) > 1:
            values = list(map(category, values))  # as keys, True and 1 would be the same
            distinct = set(values)
        cells = {}
        for value in distinct:
            name = category(value)
            cells[value] = known[name] if name in known else self._cell_by_digest(index, str(name))
        return _look_up(cells, values)

    def _cell_by_digest(self, index: int, name: str) -> int:
        """Return the cell of a name that the baseline does not list: `other` if rare, or `unseen`.

        A rare name is remembered, in memory only, so that its next events take the quick path.
        """
        if not self._rare[index] or digest(name) not in self._rare[index]:
            return int(self.unseen_cell[index])
        other = len(self.categorical[index].categories)
        if len(self._known[index]) < _MAX_REMEMBERED_NAMES:
            self._known[index][name] = other
        return other

    def batch(
        self, numbers: Floats, categories: Sequence[Sequence[object]], loans: Hashes
    ) -> EventBatch:
        """Build a batch of events from their values.

        `numbers` has shape (numeric features, events), `categories` (categorical features, events)
        and `loans` (events,).
        """
        cells = np.empty((len(self.categorical), loans.size), dtype=np.int64)
        for index, values in enumerate(categories):
            cells[index] = self.category_cells(index, values)
        return self.batch_of_cells(numbers, cells, lambda index, at: categories[index][at], loans)

    def batch_of_cells(
        self, numbers: Floats, cells: Ints, value: Callable[[int, int], object], loans: Hashes
    ) -> EventBatch:
        """Build a batch whose categories are cells already, and record the unseen ones.

        `cells` has shape (categorical features, events). `value(index, event)` gives the value
        behind a cell, and is called only if that is unseen.
        """
        unseen = np.empty(loans.size, dtype=object)
        batch = EventBatch(numbers, cells, loans, unseen)
        is_unseen = cells == self.unseen_cell[:, None]
        if not is_unseen.any():
            return batch
        shown_by = loans.copy()
        anonymous = np.flatnonzero(is_unseen.any(axis=0) & (loans == NO_ID))
        if anonymous.size:
            shown_by[anonymous] = self._loans_by_values(batch.take(anonymous))
        for index, event in np.argwhere(is_unseen).tolist():
            name = str(category(value(index, event)))[:_MAX_NAME_LENGTH]
            entry = (int(self.categorical_rows[index]), name, int(shown_by[event]))
            unseen[event] = (*(unseen[event] or ()), entry)
        return batch

    def _loans_by_values(self, batch: EventBatch) -> Hashes:
        """Make up ids, so that one loan sent ten times does not get a category named.

        Events with the same values are one loan if the baseline says that two loans would hardly
        share their numbers. Otherwise it cannot be told, and the event gets NO_ID.
        """
        cells = self.cells_of(batch)[self.numeric_rows]
        chance = np.take_along_axis(self._chance_of_value, cells, axis=1).prod(axis=0)
        values = np.vstack([np.nan_to_num(batch.numbers) + 0.0, batch.categories]).T.copy()
        hashes = np.fromiter(map(xxh3_64_intdigest, values), np.uint64, len(batch))
        return np.where(chance <= _MAX_CHANCE_OF_EQUAL_LOANS, hashes, np.uint64(NO_ID))

    @cached_property
    def _chance_of_value(self) -> Floats:
        """The chance that another loan has the very same value: (numeric features, cells).

        It is taken as 0 in the ranges of a continuous feature. It is 1 for a special code, a
        missing value or a new value of a discrete feature: a release may give those to every loan.
        """
        rows = self.from_cell_counts([each.rows for each in self.features]).cells[self.numeric_rows]
        shares = rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)
        is_continuous = (shares * self.ranged).sum(axis=1, keepdims=True) > 0.1
        in_a_range = np.where(is_continuous, 0.0, 1.0)
        return np.where(self.ranged, in_a_range, np.where(self.ordinary, shares, 1.0))

    def cells_of(self, batch: EventBatch) -> Ints:
        """Return each event's cells, of shape (features, events). `count` is quicker for totals."""
        cells = np.empty((len(self.features), len(batch)), dtype=np.int64)
        cells[self.categorical_rows] = batch.categories
        for row, upper, numbers in zip(self.numeric_rows, self.upper, batch.numbers, strict=True):
            cells[row] = upper.searchsorted(np.where(numbers == -np.inf, np.inf, numbers))
        return cells

    def spread(self, rows: Ints, values: NDArray[Any], fill: float = np.nan) -> NDArray[Any]:
        """Expand the values of the features in `rows` to all features, with `fill` elsewhere."""
        everywhere = np.full((len(self.features), *values.shape[1:]), fill)
        everywhere[rows] = values
        return everywhere

    def empty(self) -> Summary:
        cells = np.zeros((len(self.features), self.width), dtype=np.int64)
        return Summary(Histograms(cells, np.zeros(self.anchor.shape), np.zeros(len(self.numeric))))

    def count(self, batch: EventBatch) -> Summary:
        """Count a batch of events by feature and cell."""
        counts = self.empty().histograms
        slots = batch.categories + self.categorical_rows[:, None] * self.width
        counts.cells.ravel()[:] = np.bincount(slots.ravel(), minlength=counts.cells.size)
        if self.numeric and len(batch):
            self._count_numbers(batch.numbers, counts)
        return Summary(
            counts, loans=DistinctLoans.of(batch.loans), unseen=batch.unseen_categories()
        )

    def _count_numbers(self, numbers: Floats, into: Histograms) -> None:
        """Fill in the cells, sums and squares from `numbers`, of shape (numeric features, events).

        Finding a few hundred cuts in the sorted values is quicker than finding each value among
        the cuts. For one feature with the values 7, 1, 12, 4:

            sorted values    1   4   7  12
            upper ends       5      10  20     (the anchors too)
            ends             2       3   4     values at or below each upper end
            cells            2       1   1     the differences of `ends`
            offsets         -4  -1  -3  -8     each value minus its cell's anchor
            sums            -5      -3  -8

        Each cell's values are one run of the sorted ones, so with all features laid end to end
        one `reduceat` adds up every run.
        """
        ordered = numbers.copy("C")
        ordered.sort(axis=1)
        if (ordered[:, 0] == -np.inf).any():  # invalid, so it must sort as +inf does
            ordered = np.sort(np.where(ordered == -np.inf, np.inf, ordered), axis=1)
        pairs = zip(ordered, self.upper, strict=True)
        ends = [values.searchsorted(upper, "right") for values, upper in pairs]
        cells = np.diff(ends, axis=1, prepend=0)
        into.cells[self.numeric_rows] = cells

        used = np.flatnonzero(cells)  # flat positions of the cells that are not empty
        sizes, ranged = cells.ravel()[used], self.ranged.ravel()[used]
        starts = sizes.cumsum() - sizes
        offsets = ordered.ravel()
        with np.errstate(over="ignore", invalid="ignore"):
            offsets -= np.repeat(self.anchor.ravel()[used], sizes)
            into.sums.ravel()[used[ranged]] = np.add.reduceat(offsets, starts)[ranged]
            squares = np.add.reduceat(np.square(offsets, out=offsets), starts)[ranged]
        into.squares[:] = np.bincount(used[ranged] // self.width, squares, len(self.numeric))

    def from_cell_counts(self, by_feature: Sequence[CellCounts]) -> Summary:
        """Pad a baseline's stored counts, one for each feature, to the layout's width."""
        counts = self.empty().histograms
        for row, stored in enumerate(by_feature):
            counts.cells[row, : len(stored.counts) - 2] = stored.counts[:INVALID_CELL]
            counts.cells[row, INVALID_CELL:] = stored.counts[INVALID_CELL:]
        for index, row in enumerate(self.numeric_rows.tolist()):
            counts.sums[index, : len(by_feature[row].sums)] = by_feature[row].sums
            counts.squares[index] = by_feature[row].squares
        return Summary(counts)


def _look_up(cells: Mapping[object, int], values: Sequence[object]) -> Ints:
    """Look up each value's cell. This is twice as quick as `np.fromiter` over a `map`."""
    found = itemgetter(*values)(cells) if len(values) > 1 else [cells[each] for each in values]
    return np.frombuffer(Struct(f"{len(values)}q").pack(*found), np.int64)


def _category_label(name: str) -> str:
    """Quote a category that could be taken for one of the bins that every feature has."""
    return f'"{name}"' if name in _RESERVED_LABELS or name.startswith('"') else name
