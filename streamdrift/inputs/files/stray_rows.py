"""Find the rows of a CSV file or a sheet that are no loans: notes, units, subtotals and gaps."""

import polars as pl

from streamdrift.core.values.parsing import BLANK_NUMBERS
from streamdrift.inputs.files.options import ReadOptions

MAX_SPACER_ROWS = 3  # so few empty rows are a matter of layout
MAX_SPACER_SHARE = 0.1

_SAMPLE_ROWS = 1000
_PHRASE = r"\p{L}{2}[ :\x{ff1a}]"
_TOTAL = (
    r"(?i)\b((sub|grand)?-? ?totals?|sum|summe|gesamt|zwischensumme|average)\b|[合总小]计|[合小]計"
)


def first_note_row(rows: pl.DataFrame, opens_file: bool) -> tuple[int, str] | None:
    """Return the position and the text of the first row that is a note, units or a subtotal.

    Such a row has a cell that is unlike the rest of its column, and no cell that is like the rest
    of its own. A loan with an id and nothing else is therefore still a loan. Only rows that are at
    least half empty are tried, and those that open the file or open with a word such as "Total".
    """
    if rows.width == 1 or rows.height < 4:
        return None
    filled = _filled_cells(rows)
    suspect = (filled > 0) & (filled <= rows.width // 2)
    openings = rows.to_series(0).set(filled == rows.width, None).cast(pl.String)
    is_total = openings.str.contains(_TOTAL).fill_null(False)
    suspect |= is_total
    if opens_file:
        first = (filled > 0).arg_max() or 0
        if set(rows.row(first)) == {None, "-"}:  # units, where no amount has one
            return first, "-"
        suspect[first] = True
    if not suspect.any():
        return None
    usual = (~suspect & (filled > 0)).arg_true()
    if len(usual) < 3:
        return None
    # Most suspects are cleared by their first cell, so the later columns are seldom looked at.
    positions, is_total = suspect.arg_true(), is_total.filter(suspect)
    words = pl.repeat(None, len(positions), dtype=pl.String, eager=True)
    for column in rows:
        cells = column.gather(positions)
        unlike = _unlike(cells, column, usual)
        kept = unlike.fill_null(True) | (is_total & words.is_not_null())
        words = words.fill_null(cells.cast(pl.String).set(~unlike.fill_null(False), None))
        positions, is_total, words = (each.filter(kept) for each in (positions, is_total, words))
        if positions.is_empty():
            return None
    notes = words.is_not_null().arg_true()
    return None if notes.is_empty() else (positions[notes[0]], words[notes[0]])


def _unlike(cells: pl.Series, column: pl.Series, usual: pl.Series) -> pl.Series:
    """Whether each cell is unlike its column at the `usual` positions. Null for a blank cell."""
    if cells.dtype != pl.String:
        return cells.is_null().set(cells.is_null(), None)
    cells = cells.set(cells.str.to_lowercase().is_in(BLANK_NUMBERS).fill_null(False), None)
    if not cells.count():
        return cells.cast(pl.Boolean)
    sample = column.gather(usual.gather_every(len(usual) // _SAMPLE_ROWS + 1))
    sample = sample.filter(~sample.str.to_lowercase().is_in(BLANK_NUMBERS))
    if sample.is_empty():
        odd = cells.is_not_null() & cells.name.startswith("Unnamed: ")
    elif sample.str.contains(r"\d").sum() >= 0.9 * len(sample):  # amounts, dates or ids
        odd = ~cells.str.contains(r"\d")
        if sample.str.contains(_PHRASE).sum() <= 0.1 * len(sample):
            odd |= cells.str.contains(_PHRASE)
    else:  # categories repeat, and names do not
        odd = cells.is_not_null() & (2 * sample.n_unique() <= len(sample))
    if odd.any():
        odd &= ~cells.is_in(column.gather(usual).implode())
    return odd.set(cells.is_null(), None).alias(cells.name)


def _filled_cells(rows: pl.DataFrame) -> pl.Series:
    return rows.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()


class EmptyRows:
    """Decides, chunk by chunk, what becomes of rows in which every cell is empty.

    Many of them among the loans are loans whose values were all lost, as they would be in Parquet.
    A few are gaps in the layout, and so are any after the last loan, which spreadsheets leave.
    """

    def __init__(self, place: str, read_options: ReadOptions) -> None:
        self._place, self._note = place, read_options.note
        self._counted = self._dropped = 0
        self._trailing = 0  # since the last row that held anything

    def settled(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that count. In a lone column, an empty row is a missing value."""
        if rows.width <= 1 or not (self._trailing or all(each.has_nulls() for each in rows)):
            return rows
        filled = (_filled_cells(rows) > 0).arg_true()
        if filled.is_empty():
            self._trailing += rows.height
            return rows.clear()
        end = filled[-1] + 1
        before, self._trailing = self._trailing, rows.height - end
        empty = before + end - len(filled)
        if empty > max(MAX_SPACER_ROWS, MAX_SPACER_SHARE * end):
            self._counted += empty
            return pl.concat([rows.clear(before), rows.head(end)])
        self._dropped += empty
        return rows[filled]

    def report(self) -> None:
        """Say what was done, once the last chunk has been read."""
        if self._counted:
            self._note(
                f"{self._counted:,} rows of {self._place} have only empty cells. Each counts as a "
                "loan whose values are all missing."
            )
        if (dropped := self._dropped + self._trailing) > MAX_SPACER_ROWS:
            self._note(
                f"{dropped:,} rows of {self._place} have only empty cells, and are left out."
            )
