"""Rewrite numbers from the way a spreadsheet shows them (1.234,50 or $1,234.50) to plain ones."""

from collections.abc import Mapping
from typing import Literal

import polars as pl

from streamdrift.errors import InputError

Mark = Literal["point", "comma"]

_CURRENCY = r"[$€£¥￥]"
_GAPS = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


def _pattern(decimal: str, group: str) -> str:
    digits = rf"([1-9]\d{{0,2}}([{group}{_GAPS}]\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|\d+)"
    amount = rf"({digits}({decimal}\d+)?|{decimal}\d+)([eE][-+]?\d+)?"
    unsigned = rf"{_CURRENCY}?\s?[-+]?{amount}\s?(%|{_CURRENCY})?"
    # A minus may trail an amount with decimals. "2-" is a rating grade.
    return rf"^([-+\u2212]?{unsigned}|\({unsigned}\)|{digits}{decimal}\d+-)$"


_PATTERNS: dict[Mark, str] = {"point": _pattern(r"\.", ","), "comma": _pattern(",", r"\.")}


def plain_numerals(
    frame: pl.DataFrame,
    titles: Mapping[str, str],
    place: str,
    declared: Mark | None,
    separator: str,
) -> pl.DataFrame:
    """Only 1,234 and 1.234 can be read both ways. Their column decides, or else the whole file.

    `titles` names the columns to look at, and gives what their user calls them.
    """
    if separator != ";" and declared != "comma" and not any(map(_has_dressed, frame[list(titles)])):
        return frame
    fits = {}
    for cells in frame[list(titles)]:
        by_mark = {mark: cells.str.contains(pattern) for mark, pattern in _PATTERNS.items()}
        if 2 * (by_mark["point"] | by_mark["comma"]).sum() > cells.count():
            fits[cells.name] = by_mark
    leaning = {
        name: int(fit["comma"].sum()) - int(fit["point"].sum()) for name, fit in fits.items()
    }

    rewritten = []
    for name, fit in fits.items():
        cells = frame[name]
        lean = leaning[name] or sum(leaning.values())
        if not declared and not lean:
            doubtful = cells.str.contains("[.,]" if separator == ";" else ",", literal=False)
            for cell in cells.filter(doubtful & fit["point"] & fit["comma"]).head(1):
                raise InputError(
                    f"{place}, column {titles[name]!r}: {cell!r} could be a decimal or a number in "
                    "thousands. Add --decimal point or --decimal comma."
                )
        mark = declared or ("comma" if lean > 0 else "point")
        dressed = fit[mark] & cells.str.contains(
            r"[^-\d.eE]|-$" if mark == "point" else r"[^-\d]|-$"
        )
        if dressed.any():
            rewritten.append(_undress(cells, mark).zip_with(dressed.fill_null(False), cells))
    return frame.with_columns(rewritten)


def _has_dressed(cells: pl.Series) -> bool:
    """Far quicker than matching every cell, and as a rule there are none."""
    others = cells.filter(cells.cast(pl.Float64, strict=False).is_null()).unique()
    return any(others.str.contains(pattern).any() for pattern in _PATTERNS.values())


def _undress(cells: pl.Series, mark: Mark) -> pl.Series:
    group = "," if mark == "point" else "."
    return (
        cells.str.replace(r"^[(\u2212]", "-")
        .str.replace("^(.*)-$", "-$1")
        .str.replace_all(rf"[{group}{_GAPS})]|{_CURRENCY}", "")
        .str.replace(",", ".", literal=True)
    )
