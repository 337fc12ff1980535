"""Account for the rows whose time cannot be read, and refuse a column that has many."""

import re

import polars as pl

from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.parsing import BLANKS
from streamdrift.errors import InputError
from streamdrift.inputs.files.quoting import UnusableCells

MAX_MISSPELLED_ROWS = 20  # a column is refused only if it passes both limits
MAX_MISSPELLED_SHARE = 0.05

_NOT_SET = r"^(9999|000[01]|1[789]\d\d|1970)-"  # how databases write a date that they lack


class UnreadableTimes:
    """Collects, chunk by chunk, the cells of one column that give no time."""

    def __init__(self) -> None:
        self.count = 0
        self._misspelled = UnusableCells()

    def add(self, cells: pl.Series, row_numbers: Ints) -> None:
        self.count += len(cells)
        text = cells.cast(pl.String).str.strip_chars()
        filled = ~(text.is_in(BLANKS) | text.str.contains(_NOT_SET)).fill_null(True)
        self._misspelled.add(text.filter(filled), row_numbers[filled.to_numpy()])

    def refuse_misspelled(self, place: str, name: str, rows: int) -> None:
        """Refuse a spelling that many rows share, since leaving them out could hide a period."""
        if self._misspelled.count > max(MAX_MISSPELLED_ROWS, MAX_MISSPELLED_SHARE * rows):
            raise self._refusal(place, name, rows)

    def refuse_majority(self, place: str, name: str, rows: int) -> None:
        """Refuse a column in which most rows have no time, whatever the cause."""
        if 2 * self.count > rows:
            raise self._refusal(place, name, rows)

    @property
    def cause(self) -> str:
        """A sentence that says what the cells hold."""
        if not self._misspelled.count:
            return "They are empty or not set."
        example = self._misspelled.example
        if re.fullmatch(r"\d{4,5}(\.0+)?", self._misspelled.typical):
            return (
                "They may count days since 1960, as SAS and Stata do, or since 1970, and nothing "
                f"shows which: see {example}."
            )
        return f"Their spelling is not known: see {example}."

    def _refusal(self, place: str, name: str, rows: int) -> InputError:
        return InputError(
            f"{place}: {self.count:,} of {rows:,} cells of {name!r} are not dates that can be "
            f"read. {self.cause} Export the column as 2026-01-31 or 2026-01-31T16:30:00, or "
            "choose another."
        )
