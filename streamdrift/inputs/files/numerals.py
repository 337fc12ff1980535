"""Rewrite numbers from the way a spreadsheet shows them (1.234,50 or $1,234.50) to plain ones."""

from collections import Counter
from collections.abc import Mapping

import polars as pl

from streamdrift.core.baseline.options import fold
from streamdrift.core.values.parsing import BLANK_NUMBERS
from streamdrift.errors import InputError
from streamdrift.inputs.files.options import DecimalMark, ReadOptions
from streamdrift.inputs.files.quoting import quote

_SAMPLE_ROWS = 1000
_CURRENCY = r"[$€£¥￥]"
# What may stand between thousands, besides a comma or a point.
_GAPS = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _pattern(decimal: str, group: str) -> str:
    """Build the regex of a number with these marks for decimals and for thousands."""
    digits = rf"([1-9]\d{{0,2}}([{group}{_GAPS}]\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|\d+)"
    amount = rf"({digits}({decimal}\d+)?|{decimal}\d+)([eE][-+]?\d+)?"
    unsigned = rf"{_CURRENCY}?\s?[-+]?{amount}\s?(%|{_CURRENCY})?"
    # A minus may trail an amount with decimals. "2-" is a rating grade.
    return rf"^([-+\u2212]?{unsigned}|\({unsigned}\)|{digits}{decimal}\d+-)$"


_PATTERNS: dict[DecimalMark, str] = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


class NumberFormat:
    """Learns the decimal mark of each column of a file, and removes the formatting of numbers.

    Only numbers such as 1,234 and 1.234 can be read both ways. Their column decides, or else the
    whole file. A file comes in chunks, so the evidence is kept from one to the next.
    """

    def __init__(self, place: str, read_options: ReadOptions, separator: str) -> None:
        self._place, self._declared, self._separator = place, read_options.decimal, separator
        self._verbatim = set(map(fold, read_options.verbatim))
        self._holds_codes = read_options.holds_codes
        self._comma_votes: Counter[str] = Counter()  # by column, decimal commas less decimal points
        self._number_votes: Counter[str] = Counter()  # numbers less other text
        self._assumed: dict[str, DecimalMark] = {}

    def mark(self, name: str) -> DecimalMark:
        """Return a column's decimal mark, by the evidence so far."""
        votes = self._comma_votes[name] or self._comma_votes.total()
        return self._declared or ("comma" if votes > 0 else "point")

    def plain(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the chunk with its formatted numbers rewritten, except in columns of codes."""
        texts = [c for c in frame if c.dtype == pl.String and fold(c.name) not in self._verbatim]
        # Matching every cell is slow, and as a rule there is nothing to rewrite.
        formatted = {cells.name for cells in texts if _has_formatted(cells)}
        self._verbatim |= {fold(name) for name in formatted if self._holds_codes(frame[name])}
        texts = [cells for cells in texts if fold(cells.name) not in self._verbatim]
        formatted &= {cells.name for cells in texts}
        if self._number_votes and self._separator != ";":
            texts = [c for c in texts if c.name in formatted or self.mark(c.name) == "comma"]
        elif not formatted and self._separator != ";" and self._declared != "comma":
            texts = [cells.head(_SAMPLE_ROWS) for cells in texts]
        fits = [(cells, fit) for cells in texts if (fit := self._count_votes(cells))]
        rewritten = []
        for cells, fit in fits:
            mark = self._choose_mark(cells, fit)
            formatting = r"[^-\d.eE]|-$" if mark == "point" else r"[^-\d]|-$"
            chosen = (fit[mark] & cells.str.contains(formatting)).fill_null(False)
            if len(cells) == frame.height and chosen.any():
                rewritten.append(_strip_formatting(cells, mark).zip_with(chosen, cells))
        return frame.with_columns(rewritten)

    def _count_votes(self, cells: pl.Series) -> dict[DecimalMark, pl.Series]:
        """Count a column's evidence, and return by mark which of its cells are numbers.

        The result is empty unless most of the column's cells so far are numbers.
        """
        fit = {mark: cells.str.contains(pattern) for mark, pattern in _PATTERNS.items()}
        filled = int((~cells.str.to_lowercase().is_in(BLANK_NUMBERS)).sum())
        self._number_votes[cells.name] += 2 * int((fit["point"] | fit["comma"]).sum()) - filled
        if self._number_votes[cells.name] <= 0:
            return {}
        self._comma_votes[cells.name] += int(fit["comma"].sum()) - int(fit["point"].sum())
        return fit

    def _choose_mark(self, cells: pl.Series, fit: Mapping[DecimalMark, pl.Series]) -> DecimalMark:
        """Return the decimal mark, or refuse a column whose evidence is lacking or conflicts."""
        name, mark = cells.name, self.mark(cells.name)
        ambiguous = cells.filter(fit["point"] & fit["comma"] & cells.str.contains("[.,]"))
        if not ambiguous.is_empty():
            self._assumed.setdefault(name, mark)
        unknown = not (self._declared or self._comma_votes[name] or self._comma_votes.total())
        if self._separator != ";":  # elsewhere, a point is a decimal point until shown otherwise
            ambiguous = ambiguous.filter(ambiguous.str.contains(",", literal=True))
        if unknown and not ambiguous.is_empty():
            example = quote(ambiguous[0], int((ambiguous == ambiguous[0]).sum()))
            cause = f"{example} could be a decimal or a number in thousands"
        elif self._assumed.get(name, mark) != mark:
            cause = "its first rows and its later ones point to different decimal marks"
        else:
            return mark
        raise InputError(
            f"{self._place}, column {name!r}: {cause}. Add --decimal point or --decimal comma."
        )


def is_formatted(cells: pl.Series) -> pl.Series:
    """Tell which cells are numbers with formatting, such as $1,000."""
    fits = cells.str.contains("|".join(_PATTERNS.values()))
    return fits & cells.cast(pl.Float64, strict=False).is_null()


def _has_formatted(cells: pl.Series) -> bool:
    """Tell whether a sample of the column's distinct texts has a formatted number.

    A sample is enough, since a few among thousands of texts would not make a numeric column.
    """
    distinct = cells.unique(maintain_order=True)
    others = distinct.filter(distinct.cast(pl.Float64, strict=False).is_null())
    return is_formatted(others.gather_every(len(others) // _SAMPLE_ROWS + 1)).any()


def _strip_formatting(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    group = "," if mark == "point" else "."
    return (
        cells.str.replace(r"^[(\u2212]", "-")
        .str.replace("^(.*)-$", "-$1")
        .str.replace_all(rf"[{group}{_GAPS})]|{_CURRENCY}", "")
        .str.replace(",", ".", literal=True)
    )
