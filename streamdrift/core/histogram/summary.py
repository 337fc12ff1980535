"""Events as columns, and what is kept of them: counts and sums that merge by addition."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamdrift.core.histogram.unseen import UnseenCategories, count_unseen, merge_unseen
from streamdrift.core.values.arrays import Columnar, Floats, Ints
from streamdrift.core.values.loans import DistinctLoans, Hashes


@dataclass(frozen=True)
class EventBatch(Columnar):
    numbers: Floats  # a row for each numeric feature
    categories: Ints  # a row of cells for each categorical feature
    loans: Hashes
    unseen: NDArray[Any]  # false, or the (feature's row, name, loan) of each new category

    @classmethod
    def anonymous(cls, numbers: Floats, categories: Ints) -> Self:
        size = numbers.shape[1]
        return cls(numbers, categories, np.zeros(size, np.uint64), np.zeros(size, bool))

    def unseen_categories(self) -> UnseenCategories:
        loans: dict[tuple[int, str], list[int]] = {}
        for event in np.flatnonzero(self.unseen).tolist():
            for row, name, loan in self.unseen[event]:
                loans.setdefault((row, name), []).append(loan)
        return count_unseen(loans)


@dataclass(frozen=True)
class Summary:
    """Any set of events on a grid. Sets are only ever added: floating sums do not subtract."""

    cells: Ints  # features x cells
    sums: Floats  # numeric features x cells, measured from each cell's anchor
    squares: Floats  # numeric features
    at_midnight: int = 0  # events whose time is a bare date
    loans: DistinctLoans = field(default_factory=DistinctLoans)
    unseen: UnseenCategories = field(default_factory=dict)

    @property
    def events(self) -> int:
        return int(self.cells[0].sum())

    def __add__(self, other: "Summary") -> "Summary":
        with np.errstate(over="ignore", invalid="ignore"):
            return Summary(
                self.cells + other.cells,
                self.sums + other.sums,
                self.squares + other.squares,
                self.at_midnight + other.at_midnight,
                self.loans + other.loans,
                merge_unseen(self.unseen, other.unseen),
            )
