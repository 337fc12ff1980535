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
    """Decoded events as columns. Every message format and every file yields these."""

    numbers: Floats  # (numeric features, events)
    categories: Ints  # (categorical features, events), each value's cell
    loans: Hashes  # (events,)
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
class Histograms:
    """Each feature's events by cell, with the sums that give exact means and variances."""

    cells: Ints  # (features, cells)
    sums: Floats  # (numeric features, cells), of each value's distance from its cell's anchor
    squares: Floats  # (numeric features,), of the same distances

    def __add__(self, other: "Histograms") -> "Histograms":
        with np.errstate(over="ignore", invalid="ignore"):
            return Histograms(
                self.cells + other.cells, self.sums + other.sums, self.squares + other.squares
            )


@dataclass(frozen=True)
class Summary:
    """What is kept of any set of events, as parts that each merge by addition.

    Summaries are never subtracted, because floating sums would keep the rounding errors. A new
    part gets a field here, is counted in `HistogramLayout.count`, and is stored by the codec.
    """

    histograms: Histograms
    at_midnight: int = 0  # events whose time is a bare date
    loans: DistinctLoans = field(default_factory=DistinctLoans)
    unseen: UnseenCategories = field(default_factory=dict)

    @property
    def cells(self) -> Ints:
        return self.histograms.cells

    @property
    def events(self) -> int:
        return int(self.cells[0].sum())

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            histograms=self.histograms + other.histograms,
            at_midnight=self.at_midnight + other.at_midnight,
            loans=self.loans + other.loans,
            unseen=merge_unseen(self.unseen, other.unseen),
        )
