"""A row of units or totals would pass for a loan. Only its author can say that it is none."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from streamdrift.core.values.arrays import Floats
from streamdrift.core.values.parsing import number
from streamdrift.errors import InputError

_total = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|合计|总计|合計)\W?").fullmatch


def without_legends(chunks: Iterable[pl.DataFrame], place: str) -> Iterator[pl.DataFrame]:
    """Pass the chunks on. A row of totals is refused only after the last."""
    sums: dict[str, float] = {}  # of the columns of amounts that have had no negative one
    rows, last = 0, pl.DataFrame()
    for last in chunks:
        if not rows:
            sums = {cells.name: 0 for cells in last.head(50) if _holds_amounts(cells[1:])}
            if last.height >= 4:
                _refuse_units(last, list(sums), place)
        rows += last.height
        floats = {name: _floats(last[name]) for name in sums}
        sums = {n: sums[n] + float(np.nansum(f)) for n, f in floats.items() if not (f < 0).any()}
        yield last
    texts = (cells for cells in last if cells.dtype == pl.String)
    labelled = any(_total(cells[-1] or "") and (cells == cells[-1]).sum() == 1 for cells in texts)
    summed = any(_ends_in_sum(_floats(last[name]), sums[name], rows) for name in sums)
    if rows >= 4 and (labelled or summed):
        raise InputError(f"{place}: the last row sums up the others. Remove it.")
    if last.width >= 4 and last.height >= 4 and _ends_in_note(last):
        raise InputError(f"{place}: the last row holds only a note. Remove it.")


def _ends_in_note(frame: pl.DataFrame) -> bool:
    """Such as "Source: warehouse", in a table where no other row is that empty."""
    filled = frame.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    first = next((cell for cell in frame.row(-1) if cell is not None), None)
    worded = isinstance(first, str) and re.search(r"[^\W\d]{2}[ :\uff1a]", first)
    return bool(worded and filled[-1] == 1 and (filled.head(-3) > 1).all())


def _ends_in_sum(tail: Floats, total: float, rows: int) -> bool:
    """Whether the last of a column's values is the sum of five others or more."""
    rest, final = tail[:-1], tail[-1]
    many = (rest > 0).sum() + rows - tail.size >= 5
    return bool(many and final > 1.1 * np.nanmax(rest, initial=0) and np.isclose(total, 2 * final))


def _holds_amounts(cells: pl.Series) -> bool:
    return bool(cells.count() and cells.drop_nulls().str.contains(r"^[-+]?[.\d]+$").all())


def _floats(cells: pl.Series) -> Floats:
    return cells.cast(pl.Float64, strict=False).to_numpy()


def _refuse_units(frame: pl.DataFrame, amounts: list[str], place: str) -> None:
    first = [frame[name][0] for name in amounts]
    worded = [cell for cell in first if np.isinf(number(cell))]
    no_number = not any(np.isfinite(number(cell)) for cell in first)
    if no_number and len(worded) >= (2 if frame.width > 2 else 1):
        raise InputError(
            f"{place}: the row under the header has words such as {worded[0][:40]!r} where the "
            "others have numbers. If it gives units, or the row above is a title, remove that row."
        )
