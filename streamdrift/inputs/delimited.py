"""Find the table in CSV text as people save it: any separator, titles above, empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
import polars as pl

from streamdrift.core.arrays import Floats
from streamdrift.core.recipe import fold
from streamdrift.core.values import number
from streamdrift.errors import InputError
from streamdrift.inputs.header import find_header
from streamdrift.inputs.numerals import Mark, plain_numerals

_OPENING_CHARACTERS = 4 << 20
_CHUNK_CELLS = 500_000
_total = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|合计|总计|合計)\W?").fullmatch


def read_delimited(
    text: str, place: str, decimal: Mark | None, verbatim: Collection[str]
) -> pl.DataFrame:
    """Every cell as trimmed text, or null. Numbers are made plain, except in `verbatim` columns."""
    if "\0" in text:
        raise InputError(f"{place} is not text. If it is UTF-16, add --encoding utf-16.")
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    if re.match(r'\s*\[?\s*\{\s*"', text):
        raise InputError(f"{place} holds JSON. Name it .jsonl, with one object on each line.")
    try:
        separator, header, header_line = find_header(text[:_OPENING_CHARACTERS], place)
    except csv.Error as error:
        raise InputError(f"{place} cannot be read as CSV: {error}. Is a quote unclosed?") from None
    body = "".join(text.split("\n", header_line)[header_line:])
    frame = _cells(body, separator, len(header), place, header_line)
    frame = frame.select(pl.all().str.strip_chars().replace("", None))

    names = dict(zip(frame.columns, header, strict=True))
    kept = [cell for cell, name in names.items() if name or not frame[cell].is_null().all()]
    names = {cell: names[cell] or f"Unnamed: {cell}" for cell in kept}
    name, uses = Counter(names.values()).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{place}, line {header_line}: two columns are named {name!r}.")
    if len(kept) > 1:  # in a lone column, an empty row is a missing value
        repeats_header = pl.all_horizontal(pl.col(cell).eq_missing(names[cell]) for cell in kept)
        frame = frame.filter(~pl.all_horizontal(pl.all().is_null()) & ~repeats_header)
    codes = set(map(fold, verbatim))
    amounts = {cell: name for cell, name in names.items() if fold(name) not in codes}
    frame = plain_numerals(frame[kept], amounts, place, decimal, separator)
    _refuse_legends(frame, place)
    return frame.rename(names)


def _refuse_legends(frame: pl.DataFrame, place: str) -> None:
    """A row of units or totals would pass for a loan. Only its author can say that it is none."""
    if frame.height < 4:
        return
    amounts = [
        c
        for c in frame.head(50)
        if c[1:].count() and c[1:].drop_nulls().str.contains(r"^[-+.\d]+$").all()
    ]
    worded = [cells[0] for cells in amounts if np.isinf(number(cells[0]))]
    no_number = not any(np.isfinite(number(cells[0])) for cells in amounts)
    if no_number and len(worded) >= (2 if frame.width > 2 else 1):
        raise InputError(
            f"{place}: the row under the header has words such as {worded[0][:40]!r} where the "
            "others have numbers. If it gives units, or the row above is a title, remove that row."
        )
    labelled = any(_total(cells[-1] or "") and (cells == cells[-1]).sum() == 1 for cells in frame)
    columns = (frame[each.name].cast(pl.Float64, strict=False).to_numpy() for each in amounts)
    if labelled or any(map(_ends_in_its_sum, columns)):
        raise InputError(f"{place}: the last row sums up the others. Remove it.")


def _ends_in_its_sum(column: Floats) -> bool:
    rest, last = column[:-1][column[:-1] != 0], column[-1]
    amounts = (rest > 0).sum() >= 5 and not (rest < 0).any()
    return bool(amounts and last > 1.1 * np.nanmax(rest) and np.isclose(np.nansum(rest), last))


def _cells(body: str, separator: str, width: int, place: str, header_line: int) -> pl.DataFrame:
    """The rows under the header.

    polars is over ten times quicker than the csv module, but it pads a short row without a word and
    cannot name a bad line. Its result stands only if every separator is accounted for.
    """
    schema = {str(at): pl.String for at in range(width)}
    with suppress(pl.exceptions.PolarsError):
        frame = pl.read_csv(body.encode(), has_header=False, separator=separator, schema=schema)
        quoted = sum(frame.select(pl.all().str.count_matches(separator, literal=True).sum()).row(0))
        whole = body.count(separator) == frame.height * (width - 1) + quoted
        if whole and f'{separator} "' not in body:
            return frame

    rows = _checked_rows(body, separator, width, place, header_line)
    chunks = [pl.DataFrame(schema=schema)]
    while chunk := list(islice(rows, _CHUNK_CELLS // width + 1)):
        chunks.append(pl.DataFrame(chunk, schema, orient="row"))
    return pl.concat(chunks)


def _checked_rows(
    body: str, separator: str, width: int, place: str, header_line: int
) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for row in reader:
            if "".join(row if len(row) < width else row[width:]).strip():
                raise InputError(
                    f"{place}, line {line}: this row has {len(row)} cells, and the header on "
                    f"line {header_line} has {width}. Correct or remove it."
                )
            yield row if len(row) == width else (row + [""] * width)[:width]
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{place}, line {line}: a quote is out of place ({error}).") from None
