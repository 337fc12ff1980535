"""Which loan each row of a table belongs to, and so how many loans show each value of a column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.baseline.columns import DistinctValues
from streamdrift.core.values.arrays import Floats, Ints, Mask
from streamdrift.core.values.loans import NO_ID, Hashes


@dataclass(frozen=True)
class LoanRows:
    """A row without an id is taken to be a loan of its own."""

    loan_of_row: Ints | None = None  # numbered from 0; None if each row is a different loan
    is_panel: bool = False  # whether the ids show that loans usually have several rows

    @classmethod
    def of(cls, ids: Hashes, loans: int) -> Self:
        """`loans` is the number of distinct loans among `ids`."""
        if loans == ids.size:
            return cls()
        numbers = np.unique(ids, return_inverse=True)[1]
        anonymous = np.flatnonzero(ids == NO_ID)
        numbers[anonymous] = numbers.max() + 1 + np.arange(anonymous.size)
        return cls(numbers, is_panel=ids.size >= 1.5 * loans)

    def by_category(self, levels: DistinctValues) -> dict[str, int]:
        """Distinct loans by category, without the missing and the invalid."""
        if self.loan_of_row is None:
            return levels.frequency
        position = {name: at for at, name in enumerate(levels.names)}
        codes = np.array([position[name] for name in levels.names])[levels.codes]
        counts = _distinct_loans(codes, self.loan_of_row[: codes.size], len(levels.names))
        return {name: int(counts[position[name]]) for name in levels.frequency}

    def by_number(self, numbers: Floats, wanted: Mask) -> tuple[Floats, Ints]:
        """The distinct numbers in the wanted rows, in order, and the distinct loans of each."""
        values, rows = np.unique(numbers[wanted], return_counts=True)
        if self.loan_of_row is None:
            return values, rows
        codes = values.searchsorted(numbers[wanted])
        return values, _distinct_loans(codes, self.loan_of_row[wanted], values.size)


def _distinct_loans(codes: Ints, loans: Ints, values: int) -> Ints:
    pairs = np.sort(loans * values + codes)
    is_first = np.append(True, pairs[1:] != pairs[:-1])
    return np.bincount(pairs[is_first] % values, minlength=values)
