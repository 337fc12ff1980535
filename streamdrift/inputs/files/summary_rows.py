"""Refuse a table whose first or last row gives totals, units or a note.

Such a row would pass for a loan. It is not dropped, because only its author can be sure.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from streamdrift.core.values.arrays import Floats
from streamdrift.core.values.parsing import number
from streamdrift.errors import InputError
from streamdrift.inputs.files.quoting import shape_of
from streamdrift.inputs.files.stray_rows import MIN_ROWS_OF_A_VALUE, TOTAL_WORD, filled_cells

_MIN_ROWS = 4
_SAMPLE_ROWS = 1000
_is_summary_word = re.compile(rf"(?i)({TOTAL_WORD}|mean|avg|trl|trailer)\W?").fullmatch


def refuse_summary_rows(chunks: Iterable[pl.DataFrame], place: str) -> Iterator[pl.DataFrame]:
    """Pass the chunks on. A row of totals can be refused only after the last."""
    sums: dict[str, float] = {}  # of the columns of amounts that have had no negative one
    rows = 0
    opening = last = pl.DataFrame()
    for last in chunks:
        if not rows:
            opening = last.head(_SAMPLE_ROWS)
            sums = {cells.name: 0 for cells in last.head(50) if _holds_amounts(cells[1:])}
            _refuse_units(opening, list(sums), place)
        rows += last.height
        floats = {name: _floats(last[name]) for name in sums}
        sums = {n: sums[n] + float(np.nansum(f)) for n, f in floats.items() if not (f < 0).any()}
        yield last
    if rows < _MIN_ROWS:
        return
    if _opens_with_summary(opening, sums, rows):
        raise InputError(f"{place}: the row under the header sums up the others. Remove it.")
    if _ends_in_summary(last.reverse(), opening, sums, rows):
        raise InputError(f"{place}: the last row sums up the others. Remove it.")
    if last.width >= 4 and last.height >= _MIN_ROWS and _ends_in_note(last):
        raise InputError(f"{place}: the last row holds only a note. Remove it.")


def _opens_with_summary(opening: pl.DataFrame, sums: dict[str, float], rows: int) -> bool:
    """Tell whether the first row shows two signs of a summary. They are rare there."""
    signs = (
        _has_summary_word(opening, opening) or _has_word_for_id(opening, opening),
        _has_gaps(opening, opening),
        any(_is_sum(_floats(opening[name]), total, rows) for name, total in sums.items()),
    )
    return sum(signs) >= 2


def _ends_in_summary(
    backwards: pl.DataFrame, opening: pl.DataFrame, sums: dict[str, float], rows: int
) -> bool:
    """Tell whether the last row, which comes first in `backwards`, is a summary or a trailer."""
    return (
        _has_summary_word(backwards, opening)
        or (_has_word_for_id(backwards, opening) and _has_gaps(backwards, opening))
        or any(_is_sum(_floats(backwards[name]), total, rows) for name, total in sums.items())
    )


def _has_summary_word(frame: pl.DataFrame, opening: pl.DataFrame) -> bool:
    """Tell whether the frame's first row has a word such as "Total" that no other row has."""
    texts = (cells for cells in frame if cells.dtype == pl.String)
    return any(_is_summary_word(cells[0] or "") and _is_unique(cells, opening) for cells in texts)


def _has_word_for_id(frame: pl.DataFrame, opening: pl.DataFrame) -> bool:
    """Tell whether the frame's first row is a word and numbers, where others open with digits."""
    word, *others = frame.row(0)
    if not isinstance(word, str) or re.search(r"\d", word) or not np.isinf(number(word)):
        return False
    without_digits = (~opening.to_series(0).str.contains(r"\d")).sum()
    only_numbers = not np.isinf(list(map(number, others))).any()
    return only_numbers and without_digits <= 1 and _is_unique(frame.to_series(0), opening)


def _is_unique(cells: pl.Series, opening: pl.DataFrame) -> bool:
    value: str = cells[0]
    return (cells == value).sum() == 1 and (opening[cells.name] == value).sum() <= 1


def _has_gaps(frame: pl.DataFrame, opening: pl.DataFrame) -> bool:
    """Tell whether the frame's first row has more empty cells than rows usually have."""
    return bool(filled_cells(frame.head(1))[0] < filled_cells(opening).median())


def _is_sum(values: Floats, total: float, rows: int) -> bool:
    """Tell whether the first of these values is the sum of five others or more in its column."""
    first, others = values[0], values[1:]
    many = (others > 0).sum() + rows - values.size >= 5
    largest = first > 1.1 * np.nanmax(others, initial=0)
    return bool(many and largest and np.isclose(total, 2 * first))


def _ends_in_note(frame: pl.DataFrame) -> bool:
    """Tell whether the last row is a phrase such as "Source: DWH", and no other is so empty."""
    filled = filled_cells(frame)
    first = next((cell for cell in frame.row(-1) if cell is not None), None)
    is_phrase = isinstance(first, str) and re.search(r"[^\W\d]{2}[ :\uff1a]", first)
    return bool(is_phrase and filled[-1] == 1 and (filled.head(-3) > 1).all())


def _holds_amounts(cells: pl.Series) -> bool:
    return bool(cells.count() and cells.drop_nulls().str.contains(r"^[-+]?[.\d]+$").all())


def _floats(cells: pl.Series) -> Floats:
    return cells.cast(pl.Float64, strict=False).to_numpy()


def _refuse_units(opening: pl.DataFrame, amounts: list[str], place: str) -> None:
    """Refuse a first row that has rare words, and no number, in the columns of amounts."""
    if opening.height < _MIN_ROWS or any(np.isfinite(number(opening[n][0])) for n in amounts):
        return
    words = [
        cells[0]
        for cells in opening.select(amounts)
        if np.isinf(number(cells[0])) and (cells == cells[0]).sum() < MIN_ROWS_OF_A_VALUE
    ]
    if len(words) >= (2 if opening.width > 2 else 1):
        raise InputError(
            f"{place}: the row under the header has words of the shape {shape_of(words[0])!r} "
            "where the others have numbers. If it gives units, or the row above is a title, "
            "remove that row."
        )
