"""Define a table's column as the core sees it, and guess whether it is numeric or categorical."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.loans import Hashes
from streamdrift.core.values.parsing import INVALID_CATEGORY, category

MAX_CATEGORIES = 100_000
MAX_GUESSED_CATEGORIES = 1000

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_date = re.compile(
    rf"""( \d{{4}}[-/年]\d\d?([-/月](\d\d?日?)?)? | \d{{4}}\.\d\d?\.\d\d?
         | \d\d?[-/.]\d\d?[-/.](\d\d){{1,2}}
         | (\d\d?[-\ ]?)?{_MONTH}[-\ ]?(\d\d?,\ )?(\d\d){{1,2}}
         | \d{{4}}[-\ ]?Q[1-4]
         ) ([T\ :]\ ?\d\d?[:.]\d\d.*)?""",
    re.VERBOSE | re.IGNORECASE,
).fullmatch


@dataclass(frozen=True)
class DistinctValues:
    """A column's distinct values, and each row's position among them."""

    values: Sequence[object]
    codes: Ints  # (rows,)

    @cached_property
    def names(self) -> list[str | None]:
        return list(map(category, self.values))

    @cached_property
    def frequency(self) -> Counter[str]:
        """Rows by category, without the missing and the invalid."""
        rows: Counter[str] = Counter()
        counts = np.bincount(self.codes, minlength=len(self.values)).tolist()
        for name, count in zip(self.names, counts, strict=True):
            if count and name not in (None, INVALID_CATEGORY):
                rows[str(name)] += count
        return rows


@dataclass(frozen=True)
class Column:
    """One column, which can be read as numbers, as distinct values or as loan ids.

    Each of these is costly on some kind of column, so it is computed only when it is asked for.
    """

    name: str
    read_numbers: Callable[[], Floats]
    levels: Callable[[], DistinctValues]  # stops short of the last row once past MAX_CATEGORIES
    loans: Callable[[], Hashes]
    typed_as_categories: bool = False  # by the table itself, as a pandas `category` is

    @cached_property
    def numbers(self) -> Floats:
        return self.read_numbers()


@dataclass(frozen=True)
class Skipped:
    """Says why a column does not become a feature."""

    reason: str


def guess_kind(column: Column) -> Literal["numeric", "categorical"] | Skipped:
    """Guess from its values what kind of feature a column is, or why it is none."""
    if column.typed_as_categories:
        return _kind_of_text(column)
    unreadable, first = int(np.isinf(column.numbers).sum()), column.numbers[:1000]
    if not unreadable and (first % 1 > 0).any():
        return "numeric"  # the usual case, told without sorting
    readable = column.numbers[np.isfinite(column.numbers)]
    if not readable.size and not unreadable:
        return Skipped("empty")
    if readable.size > unreadable:
        distinct = np.unique(readable)
        # A little text among numbers is invalid. Much text among a few numbers is codes: 0, 1, X.
        if unreadable <= max(1, readable.size // 20) or distinct.size > 30:
            return _ids_or_dates(column.name, readable, distinct) or "numeric"
    return _kind_of_text(column)


def _kind_of_text(column: Column) -> Literal["categorical"] | Skipped:
    frequency = column.levels().frequency
    if not frequency:
        return Skipped("lists or objects")
    common = frequency.most_common(MAX_GUESSED_CATEGORIES)
    date_rows = sum(rows for name, rows in common if _date(name))
    if 2 * date_rows > sum(rows for _, rows in common):
        return Skipped("dates")
    if len(frequency) > min(MAX_GUESSED_CATEGORIES, max(10, frequency.total() // 2)):
        return Skipped("free text or ids")
    return "categorical"


def _ids_or_dates(name: str, values: Floats, distinct: Floats) -> Skipped | None:
    """Recognise whole numbers that are row numbers, ids, or dates such as 20180501."""
    if (distinct % 1).any():
        return None
    if distinct.size == values.size:
        named_id = re.search(r"(^|[\W_])(id|index)$|^$|^unnamed", name, re.IGNORECASE)
        if named_id or (values.size >= 10 and distinct[-1] - distinct[0] < 1.1 * values.size):
            return Skipped("row numbers or ids")
    if distinct[0] > 1900_00_00 and distinct[-1] < 2100_00_00:
        month, day = distinct // 100 % 100, distinct % 100
        if ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all():
            return Skipped("dates")
    return None
