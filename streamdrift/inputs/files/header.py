"""Find the separator and the header in the opening of a CSV file."""

import csv
import io
import re
from collections import Counter
from itertools import islice

import numpy as np

from streamdrift.core.values import number
from streamdrift.errors import InputError

_SEPARATORS = ("\t", ";", "|", ",")  # on a tie, the commas are decimal marks
_OPENING_ROWS = 100
_decimal_comma = re.compile(r"-?\d+(,\d+)?").fullmatch


def find_header(opening: str, place: str) -> tuple[str, list[str], int]:
    """The separator, the column names, and the line on which they end."""

    def rows(separator: str) -> list[tuple[list[str], int]]:
        reader = csv.reader(io.StringIO(opening), delimiter=separator, skipinitialspace=True)
        cells = (([cell.strip() for cell in row], reader.line_num) for row in reader)
        return list(islice((row for row in cells if any(row[0])), _OPENING_ROWS))

    def regularity(separator: str) -> tuple[int, int]:
        """How many rows share the usual width, and that width."""
        widths = Counter(len(cells) for cells, _ in rows(separator) if len(cells) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 1))

    separator = max(_SEPARATORS, key=lambda each: regularity(each)[0])
    found = rows(separator)
    if not found:
        raise InputError(f"{place} is empty.")
    regular_rows, width = regularity(separator)
    if 2 * regular_rows < len(found):
        width = 1
    if all(_decimal_comma(",".join(cells)) for cells, _ in found[1:]) and len(found[0][0]) == 1:
        return ";", *found[0]  # a lone column of 0,25

    # A title fills a cell or two of its row. A header names nearly every column in use.
    in_use = {
        at for cells, _ in found[len(found) // 2 :] for at, c in enumerate(cells[:width]) if c
    }
    enough, reach = max(min(2, len(in_use)), len(in_use) * 3 // 4), max(in_use, default=0) + 1
    named = (row for row in found if sum(map(bool, row[0])) >= enough and len(row[0]) >= reach)
    header, line = next(named, found[0])
    above = found[max(0, found.index((header, line)) - 1)]
    if (
        len(above[0]) == len(header) - 1
        and all(above[0])
        and np.isfinite(list(map(number, header))).any()
    ):
        header, line = ["", *above[0]], above[1]  # R gives its column of row names no heading
    if 2 * sum(np.isfinite(number(name)) for name in header) > len(header):
        raise InputError(f"{place}, line {line}: expected column names, but these are numbers.")
    return separator, header, line
