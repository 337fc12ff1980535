"""Show a file's cells in messages without disclosing personal data.

A value that few rows show may be somebody's name or number, so only its shape is given.
"""

import re
from collections import Counter

import polars as pl

from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.privacy import MIN_LOANS_TO_NAME

_MAX_SHOWN_CHARACTERS = 40
_MAX_KEPT_CELLS = 10_000


def shape_of(cell: str) -> str:
    """Write every letter as x and every digit as 9."""
    return re.sub(r"[^\W\d_]", "x", re.sub(r"\d", "9", cell[:_MAX_SHOWN_CHARACTERS]))


def quote(cell: str, rows: int) -> str:
    """Quote a value that `rows` rows show, or describe its shape if they are few."""
    if rows >= MIN_LOANS_TO_NAME:
        return repr(cell[:_MAX_SHOWN_CHARACTERS])
    return f"a value of the shape {shape_of(cell)!r}"


class UnusableCells:
    """Counts the cells of a column that cannot be used, and keeps the first for an example."""

    def __init__(self) -> None:
        self.count = 0
        self.frequency: Counter[str] = Counter()
        self._first_row: dict[str, int] = {}

    def add(self, cells: pl.Series, row_numbers: Ints) -> None:
        """Take filled cells, each with its row's number. The first row of data is 1."""
        kept = cells.head(max(0, _MAX_KEPT_CELLS - self.count)).cast(pl.String)
        self.count += len(cells)
        for cell, row in zip(kept, row_numbers[: len(kept)].tolist(), strict=True):
            self.frequency[cell] += 1
            self._first_row.setdefault(cell, row)

    @property
    def typical(self) -> str:
        """The most frequent value of the most frequent shape. It is not safe to show."""
        shapes = Counter(map(shape_of, self.frequency.elements()))
        return max(self.frequency, key=lambda cell: (shapes[shape_of(cell)], self.frequency[cell]))

    @property
    def example(self) -> str:
        """The typical value as a message may show it, with its row."""
        cell = self.typical
        return f"{quote(cell, self.frequency[cell])} in row {self._first_row[cell]:,}"
