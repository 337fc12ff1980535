"""Count the distinct loans that show each value of a column."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.baseline.columns import DistinctValues
from streamdrift.core.values.arrays import Floats, Ints, Mask
from streamdrift.core.values.loans import NO_ID, Hashes


@dataclass(frozen=True)
class LoanRows:
    """Says which loan each row belongs to. A row without an id is a loan of its own."""

    loan_of_row: Ints | None = None  # (rows,), numbered from 0; None if all loans differ
    is_panel: bool = False  # whether the ids show that loans usually have several rows
    has_ids: bool = False

    @classmethod
    def of(cls, ids: Hashes, loans: int) -> Self:
        """Number the loans of `ids`, of which `loans` are distinct."""
        if loans == ids.size:
            return cls(has_ids=True)
        numbers = np.unique(ids, return_inverse=True)[1]
        anonymous = np.flatnonzero(ids == NO_ID)
        numbers[anonymous] = numbers.max() + 1 + np.arange(anonymous.size)
        return cls(numbers, is_panel=ids.size >= 1.5 * loans, has_ids=True)

    def by_category(self, levels: DistinctValues) -> dict[str, int]:
        """Count each category's loans. Missing and invalid values are left out."""
        if self.loan_of_row is None:
            return levels.frequency
        position = {name: at for at, name in enumerate(levels.names)}
        codes = np.array([position[name] for name in levels.names])[levels.codes]
        counts = _distinct_loans(codes, self.loan_of_row[: codes.size], len(levels.names))
        return {name: int(counts[position[name]]) for name in levels.frequency}

    def by_number(self, numbers: Floats, wanted: Mask) -> tuple[Floats, Ints]:
        """Return the sorted, distinct numbers of the wanted rows, and the loans of each."""
        values, rows = np.unique(numbers[wanted], return_counts=True)
        if self.loan_of_row is None:
            return values, rows
        codes = values.searchsorted(numbers[wanted])
        return values, _distinct_loans(codes, self.loan_of_row[wanted], values.size)


def _distinct_loans(codes: Ints, loans: Ints, values: int) -> Ints:
    """Count the distinct loans of each code. `codes` and `loans` have shape (rows,)."""
    pairs = np.sort(loans * values + codes)
    is_first = np.append(True, pairs[1:] != pairs[:-1])
    return np.bincount(pairs[is_first] % values, minlength=values)
