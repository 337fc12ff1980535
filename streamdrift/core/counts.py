"""Events as columns, and what is kept of them: counts and sums that merge by addition."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Batch:
    """One column for each event."""

    numbers: Floats  # a row for each numeric feature
    categories: Ints  # a row of cells for each categorical feature

    def __len__(self) -> int:
        return int(self.numbers.shape[1])

    def take(self, events: Ints) -> "Batch":
        return Batch(self.numbers.take(events, axis=1), self.categories.take(events, axis=1))

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        return cls(
            np.hstack([batch.numbers for batch in batches]),
            np.hstack([batch.categories for batch in batches]),
        )


@dataclass(frozen=True)
class Counts:
    """Any set of events on a grid. Sets are only ever added: floating sums do not subtract."""

    cells: Ints  # features x cells
    sums: Floats  # numeric features x cells, measured from each cell's anchor
    squares: Floats  # numeric features
    at_midnight: int = 0  # events whose time is a bare date

    @property
    def events(self) -> int:
        return int(self.cells[0].sum())

    def __add__(self, other: "Counts") -> "Counts":
        with np.errstate(over="ignore", invalid="ignore"):
            return Counts(
                self.cells + other.cells,
                self.sums + other.sums,
                self.squares + other.squares,
                self.at_midnight + other.at_midnight,
            )
