"""Find the separator and the header in the opening of a CSV file."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import numpy as np

from streamdrift.core.values.parsing import BLANK_NUMBERS, number
from streamdrift.errors import InputError

_SEPARATORS = ("\t", ";", "|", ",")  # on a tie, the commas are decimal marks
_SEPARATOR_ADVICE = "Export it with commas, semicolons, tabs or bars."
_OPENING_ROWS = 100
_is_decimal_comma = re.compile(r"-?\d+(,\d+)?").fullmatch
_has_digit = re.compile(r"\d").search
# Dates count as numeric here.
_is_numeric = re.compile(r"[-+(.$€£¥ ]*\d[-+\d.,:/)%$€£¥ TZEe]*").fullmatch
_is_period = re.compile(r"(19|20)\d\d([-/]\d\d){0,2}").fullmatch


def find_header(opening: str, place: str) -> tuple[str, list[str], int]:
    """Return the separator, the column names, and the line on which they end."""
    # Split at the wrong separator, a wide header is one cell, and longer than csv allows.
    usual_limit = csv.field_size_limit(len(opening) + 1)
    try:
        separator, header, line = _find_header(opening, place)
    finally:
        csv.field_size_limit(usual_limit)
    if any(len(name) > usual_limit for name in header):
        raise csv.Error("a column's name runs on and on")
    return separator, header, line


def _find_header(opening: str, place: str) -> tuple[str, list[str], int]:
    """Choose the separator that gives the most regular rows, and skip the titles above them."""
    lines = io.StringIO(opening)

    def rows(separator: str) -> list[tuple[list[str], int]]:
        """List the first filled rows, each as its cells and the line on which it ends."""
        lines.seek(0)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        cells = (([cell.strip() for cell in row], reader.line_num) for row in reader)
        return list(islice((row for row in cells if any(row[0])), _OPENING_ROWS))

    def regularity(separator: str) -> tuple[int, int]:
        """Return how many rows share the usual width, and that width."""
        widths = Counter(len(cells) for cells, _ in rows(separator) if len(cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    separator = max(_SEPARATORS, key=lambda each: regularity(each)[0])
    found = rows(separator)
    if not found:
        raise InputError(f"{place} is empty.")
    regular_rows, width = regularity(separator)
    if 2 * regular_rows < len(found):
        width = 1
    if all(_is_decimal_comma(",".join(cells)) for cells, _ in found[1:]) and len(found[0][0]) == 1:
        return ";", *found[0]  # a lone column of 0,25
    if width == 1:
        _refuse_other_separators([",".join(cells) for cells, _ in found], place)

    # A title fills a cell or two of its row. A header names nearly every column in use.
    in_use = {
        at for cells, _ in found[len(found) // 2 :] for at, c in enumerate(cells[:width]) if c
    }
    min_filled = max(min(2, len(in_use)), len(in_use) * 3 // 4)
    min_width = max(in_use, default=0) + 1
    candidates = (
        (cells, end)
        for cells, end in found
        if sum(map(bool, cells)) >= min_filled and len(cells) >= min_width
    )
    header, line = next(candidates, found[0])
    above, above_line = found[max(0, found.index((header, line)) - 1)]
    has_numbers = np.isfinite(list(map(number, header))).any()
    if len(above) == len(header) - 1 and all(above) and has_numbers:
        header, line = ["", *above], above_line  # R gives its column of row names no heading
    below = [cells for cells, end in found if end > line and len(cells) == len(header)]
    mostly_numbers = 2 * sum(np.isfinite(number(name)) for name in header) > len(header)
    if mostly_numbers or _looks_like_a_row(header, below):
        raise InputError(
            f"{place}, line {line}: expected column names, but this is a row of values. The header "
            "is missing: add a line that names the columns."
        )
    return separator, header, line


def _looks_like_a_row(header: list[str], below: list[list[str]]) -> bool:
    """Tell whether no supposed name stands out from its column, and some are plainly values."""
    below = [cells for cells in below if cells != header]
    alike = repeated = absent = 0
    for name, column in zip(header, zip(*below, strict=True), strict=False):
        cells = [cell for cell in column if cell.casefold() not in BLANK_NUMBERS]
        if not cells or name.casefold() in BLANK_NUMBERS:
            continue
        if 2 * sum(bool(_is_numeric(cell)) for cell in cells) > len(cells):
            if not _is_numeric(name):
                return False
            # Amounts may be headed by a year or a month.
            if not _is_period(name) or any(map(_is_period, cells)):
                alike += 1
        elif all(map(_has_digit, cells)) and not _has_digit(name):
            return False
        elif all("@" in cell for cell in cells):
            if "@" not in name:
                return False
            alike += 1
        elif name in cells:
            repeated += 1
        elif len(cells) < 10 or 2 * len(set(cells)) <= len(cells):
            absent += 1  # among values that never repeat, a new one shows nothing
    return alike > 0 or repeated > absent


def _refuse_other_separators(lines: list[str], place: str) -> None:
    """Name the separator of a file that would otherwise be read as a single column of text."""
    if len(lines) < 3:
        return
    for separator in "\x01~^":
        if all(separator in line for line in lines):
            raise InputError(f"{place} has {separator!r} between its columns. {_SEPARATOR_ADVICE}")
    rows = [line.split() for line in lines]
    width = len(rows[0])
    with_numbers = [row for row in rows[1:] if len(row) >= width and any(map(_is_numeric, row))]
    has_decimals = any(re.fullmatch(r"-?\d*\.\d+", word) for row in rows for word in row)
    if (width > 2 or (width == 2 and has_decimals)) and 2 * len(with_numbers) >= len(rows):
        raise InputError(f"{place} has spaces between its columns. {_SEPARATOR_ADVICE}")
