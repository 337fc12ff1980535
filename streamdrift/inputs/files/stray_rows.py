"""Find the rows of a CSV file or a sheet that are no loans: notes, units, subtotals and gaps."""

import polars as pl

from streamdrift.core.values.parsing import BLANK_NUMBERS
from streamdrift.inputs.files.options import ReadOptions

MAX_SPACER_ROWS = 3  # so few empty rows are a matter of layout
MAX_SPACER_SHARE = 0.1

MIN_ROWS_OF_A_VALUE = 3  # words that so many rows show are a value, such as "NO HIT", and no note
TOTAL_WORD = r"(sub|grand)?-? ?totals?|sum|summe|gesamt|zwischensumme|[合总小]计|[合小]計"

_SAMPLE_ROWS = 1000
_PHRASE = r"\p{L}{2}[ :\x{ff1a}]"
_ONLY_TOTAL = rf"(?i)^({TOTAL_WORD})\W?$"
_MENTIONS_TOTAL = rf"(?i)\b({TOTAL_WORD}|average)\b|[合总小]计|[合小]計"


class NoteRows:
    """Finds, chunk by chunk, the rows that are notes, units or subtotals.

    Such a row has a cell that is unlike the rest of its column, and no cell that is like the rest
    of its own. A loan with an id and nothing else is therefore still a loan. Only rows that are at
    least half empty are tried, and those that open the file or look like a subtotal.
    """

    def __init__(self) -> None:
        self._values: set[str] = set()  # words that many rows of this or an earlier chunk show

    def first(self, rows: pl.DataFrame, opens_file: bool) -> tuple[int, str] | None:
        """Return the position and the words of the first such row."""
        if rows.width == 1 or rows.height < 4:
            return None
        filled = filled_cells(rows)
        is_total = _subtotals(rows, filled)
        suspect = is_total | ((filled > 0) & (filled <= rows.width // 2))
        if opens_file:
            first = (filled > 0).arg_max() or 0
            if set(rows.row(first)) == {None, "-"}:  # units, where no amount has one
                return first, "-"
            suspect[first] = True
        usual = (~suspect & (filled > 0)).arg_true()
        if not suspect.any() or len(usual) < 3:
            return None
        # Most suspects are cleared by their first cell, so the later columns are seldom read.
        positions, is_total = suspect.arg_true(), is_total.filter(suspect)
        words = pl.repeat(None, len(positions), dtype=pl.String, eager=True)
        for column in rows:
            cells = column.gather(positions)
            unlike = _unlike(cells, column, usual)
            if unlike.any():
                unlike &= ~self._are_values(cells, column)
            kept = unlike.fill_null(True) | (is_total & words.is_not_null())
            words = words.fill_null(cells.cast(pl.String).set(~unlike.fill_null(False), None))
            positions, is_total, words = (s.filter(kept) for s in (positions, is_total, words))
            if positions.is_empty():
                return None
        notes = words.is_not_null().arg_true()
        return None if notes.is_empty() else (positions[notes[0]], words[notes[0]])

    def _are_values(self, cells: pl.Series, column: pl.Series) -> pl.Series:
        """Tell which cells many rows of the column show. "Subtotal" is no value, however often."""
        shown = column.filter(column.is_in(cells.drop_nulls().implode()))
        words, rows = shown.rename("words").value_counts()
        frequent = (rows >= MIN_ROWS_OF_A_VALUE) & ~words.str.contains(_ONLY_TOTAL)
        self._values.update(words.filter(frequent))
        return cells.is_in(list(self._values))


def _subtotals(rows: pl.DataFrame, filled: pl.Series) -> pl.Series:
    """Tell which rows have more gaps than usual, and open with a word such as "Total".

    Among other words it may be a name, as in "Total Energies". The row must then also have an
    amount that is clearly above all those of the other rows.
    """
    has_gaps = filled < (filled.filter(filled > 0).quantile(0.5, "higher") or 0)
    openings = rows.to_series(0).set(~has_gaps, None).cast(pl.String)
    mentions = openings.str.contains(_MENTIONS_TOTAL).fill_null(False)
    if not mentions.any():
        return mentions
    amounts = pl.all().cast(pl.Float64, strict=False)
    large = rows.select(pl.any_horizontal(amounts > 1.1 * amounts.filter(~mentions).max()))
    return (mentions & (openings.str.contains(_ONLY_TOTAL) | large.to_series())).fill_null(False)


def _unlike(cells: pl.Series, column: pl.Series, usual: pl.Series) -> pl.Series:
    """Tell which cells are unlike their column at the `usual` positions. Blank ones give null."""
    if cells.dtype != pl.String:
        return cells.is_null().set(cells.is_null(), None)
    cells = cells.set(cells.str.to_lowercase().is_in(BLANK_NUMBERS).fill_null(False), None)
    if not cells.count():
        return cells.cast(pl.Boolean)
    sample = column.gather(usual.gather_every(len(usual) // _SAMPLE_ROWS + 1))
    sample = sample.filter(~sample.str.to_lowercase().is_in(BLANK_NUMBERS))
    if sample.is_empty():
        unlike = cells.is_not_null() & cells.name.startswith("Unnamed: ")
    elif sample.str.contains(r"\d").sum() >= 0.9 * len(sample):  # amounts, dates or ids
        unlike = ~cells.str.contains(r"\d")
        if sample.str.contains(_PHRASE).sum() <= 0.1 * len(sample):
            unlike |= cells.str.contains(_PHRASE)
    else:  # categories repeat, and names do not
        unlike = cells.is_not_null() & (2 * sample.n_unique() <= len(sample))
    if unlike.any():
        unlike &= ~cells.is_in(column.gather(usual).implode())
    return unlike.set(cells.is_null(), None).alias(cells.name)


def filled_cells(rows: pl.DataFrame) -> pl.Series:
    """Count the filled cells of each row."""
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

    def rows_to_count(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Return the rows that count. In a lone column, an empty row is a missing value."""
        if rows.width <= 1 or not (self._trailing or all(each.has_nulls() for each in rows)):
            return rows
        filled = (filled_cells(rows) > 0).arg_true()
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
