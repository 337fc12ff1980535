"""The options and limits that the readers of all formats share."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, get_args

import polars as pl

from streamdrift.errors import InputError, parsed

DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
ProgressCallback = Callable[[str, float], None]  # takes a task and the share of it that is done

MAX_COLUMNS = 20_000
CHUNK_CELLS = 2_500_000

_selects_columns = re.compile(r"\*|\^.*\$").fullmatch  # to polars, these are patterns


@dataclass(frozen=True)
class ReadOptions:
    """What a reader cannot tell from the file itself, and where it reports progress and notes."""

    encoding: str = "utf-8"
    decimal: DecimalMark | None = None
    features_at: str | None = None
    verbatim: Collection[str] = ()  # columns of codes, in which $1,000 is a name and not a number
    sheet: str | None = None
    date_order: DateOrder | None = None
    progress: ProgressCallback = lambda task, share: None
    # These two change only the speed. `needed` tells by a column's name whether to read it.
    # `amounts` tells by its first cells whether only their numbers matter, and not their spelling.
    needed: Callable[[str], bool] = lambda name: True
    amounts: Callable[[pl.Series], bool] = lambda cells: False
    # Whether these cells are codes, as those of `verbatim` are, if that cannot be told by name.
    holds_codes: Callable[[pl.Series], bool] = lambda cells: False
    # Takes each sentence that the user should be told about the data. One may come twice.
    note: Callable[[str], None] = lambda sentence: None

    def __post_init__(self) -> None:
        parsed("--encoding", "a".encode, self.encoding)
        for name, kind in (("decimal", DecimalMark), ("date_order", DateOrder)):
            if getattr(self, name) not in (None, *get_args(kind)):
                raise InputError(f"{name} is one of {', '.join(get_args(kind))}.")


def refuse_names(names: Collection[str], place: str) -> None:
    """Refuse too many columns, and a name that polars would take for a pattern."""
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{place} has over {MAX_COLUMNS:,} columns, which is the limit.")
    patterns = list(filter(_selects_columns, names))
    if patterns:
        raise InputError(f"{place}: a column cannot be named {patterns[0]!r}. Rename it.")


def chunk_rows(width: int) -> int:
    """Return how many rows of a table of this width to read at a time."""
    return min(CHUNK_CELLS // max(width, 1), 200_000)


def only_needed(table: pl.LazyFrame, read_options: ReadOptions) -> pl.LazyFrame:
    """Blank the other columns unread. They keep their names, which messages may suggest."""
    names = table.collect_schema().names()
    return table.with_columns(pl.lit(None).alias(n) for n in names if not read_options.needed(n))
