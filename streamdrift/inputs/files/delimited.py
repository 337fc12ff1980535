"""Find the table in CSV text as people save it: any separator, titles above, empty rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import polars as pl

from streamdrift.errors import InputError
from streamdrift.inputs.files.header import find_header
from streamdrift.inputs.files.numerals import NumberFormat
from streamdrift.inputs.files.options import ReadOptions, refuse_names
from streamdrift.inputs.files.quoting import shape_of
from streamdrift.inputs.files.stray_rows import EmptyRows, NoteRows
from streamdrift.inputs.files.summary_rows import refuse_summary_rows
from streamdrift.inputs.files.text import TextReader
from streamdrift.inputs.files.typed import without_missing_codes

_OPENING_CHARACTERS = 4 << 20

_Schema = Mapping[str, type[pl.DataType]]


@dataclass(frozen=True)
class _CsvLayout:
    """The separator, the column names, and the line on which the names end."""

    separator: str
    header: list[str]
    header_line: int

    @property
    def schema(self) -> _Schema:
        return {name or f"Unnamed: {at}": pl.String for at, name in enumerate(self.header)}


def read_delimited(text: TextReader, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Give chunks whose cells are trimmed text or null, with the formatting of numbers removed.

    After the first chunk, columns of amounts may come as floats.
    """
    chunks = (chunk for chunk in _read_blocks(text, read_options) if chunk.height)
    return refuse_summary_rows(chunks, text.place)


def _read_blocks(text: TextReader, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Give one chunk for each block of text. The first block decides the layout and the types."""
    opening = text.block()
    layout = _find_layout(opening[:_OPENING_CHARACTERS].decode(errors="ignore"), text.place)
    number_format = NumberFormat(text.place, read_options, layout.separator)
    empty_rows, notes = EmptyRows(text.place, read_options), NoteRows()
    body = b"".join(opening.split(b"\n", layout.header_line)[layout.header_line :])
    raw = _read_block(body, text, layout, layout.schema)
    _refuse_note(notes.first(raw, opens_file=True), body, layout.header_line, layout, text.place)
    titles = dict(zip(layout.schema, layout.header, strict=True))
    unused = [cells.name for cells in raw if not titles[cells.name] and not cells.count()]
    first = number_format.plain(_loan_rows(raw.drop(unused), empty_rows))
    yield first

    schema = dict(layout.schema)
    for cells in filter(read_options.amounts, first):
        floats = raw[cells.name].cast(pl.Float64, strict=False)
        if floats.count() == raw[cells.name].count() and number_format.mark(cells.name) == "point":
            schema[cells.name] = pl.Float64
    lines_before = text.lines_read
    while block := text.block():
        raw = _read_block(block, text, layout, schema)
        _refuse_note(notes.first(raw, opens_file=False), block, lines_before, layout, text.place)
        unnamed = [name for name in unused if raw[name].count()]
        if unnamed:
            raise InputError(f"{text.place}: the column {unnamed[0]!r} has cells but no heading.")
        yield number_format.plain(_loan_rows(raw.drop(unused), empty_rows))
        lines_before = text.lines_read
    empty_rows.report()


def _refuse_note(
    found: tuple[int, str] | None, block: bytes, lines_before: int, layout: _CsvLayout, place: str
) -> None:
    """Refuse a row of notes, units or subtotals, with its line. It would be counted as a loan."""
    if found is None:
        return
    position, words = found
    lines = io.StringIO(block.decode())
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
    ends = (reader.line_num for row in reader if not _is_blank_line(row, len(layout.header)))
    line = lines_before + next(islice(ends, position, None), 0)
    raise InputError(
        f"{place}, line {line}: this row is no loan, but only a note, units or a total, with words "
        f"of the shape {shape_of(words)!r}. Remove it, or the row above if that is a title."
    )


def _is_blank_line(row: list[str], width: int) -> bool:
    """Tell whether the line lacks the separators that a row of empty cells would have."""
    return width > 1 and len(row) < width and not "".join(row).strip()


def _find_layout(opening: str, place: str) -> _CsvLayout:
    if re.match(r'\s*\[?\s*\{\s*"', opening):
        raise InputError(f"{place} holds JSON. Give it a name that ends in .json.")
    try:
        layout = _CsvLayout(*find_header(opening, place))
    except csv.Error as error:
        raise InputError(f"{place} cannot be read as CSV: {error}. Is a quote unclosed?") from None
    names = Counter(name or f"Unnamed: {at}" for at, name in enumerate(layout.header))
    name, uses = names.most_common(1)[0]
    if uses > 1:
        raise InputError(f"{place}, line {layout.header_line}: two columns are named {name!r}.")
    refuse_names(names, place)
    return layout


def _loan_rows(frame: pl.DataFrame, empty_rows: EmptyRows) -> pl.DataFrame:
    """Drop repeats of the header and gaps in the layout, and read missing-value codes."""
    named = [name for name in frame.columns if not name.startswith("Unnamed: ")]
    if frame.width > 1 and named and set(frame.dtypes) == {pl.String}:
        frame = frame.filter(~pl.all_horizontal(pl.col(name).eq_missing(name) for name in named))
    return without_missing_codes(empty_rows.rows_to_count(frame))


def _read_block(
    block: bytes, text: TextReader, layout: _CsvLayout, schema: _Schema
) -> pl.DataFrame:
    """Parse a block with the quickest parser that can read it, and trim its cells."""
    frame = _parse_with_polars(block, layout, schema)
    if frame is None and schema != layout.schema:
        frame = _parse_with_polars(block, layout, layout.schema)
    if frame is None:
        rows = list(_parse_with_csv(block, text, layout))
        frame = pl.DataFrame(rows, layout.schema, orient="row")
    return frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))


def _parse_with_polars(block: bytes, layout: _CsvLayout, schema: _Schema) -> pl.DataFrame | None:
    """Parse a block, or return None unless every separator is accounted for.

    polars is over ten times quicker than the csv module, but it pads a short row silently and
    cannot name a bad line.
    """
    separator, quoted = layout.separator, 0
    if len(schema) > 1 and block.endswith(b"\n\n"):
        block = block.rstrip(b"\n")
    with suppress(pl.exceptions.PolarsError):
        frame = pl.read_csv(block, has_header=False, separator=separator, schema=schema)
        if b'"' in block:
            if block.count(b'"') % 2 or f'{separator} "'.encode() in block:
                return None
            texts = (cells for cells in frame if cells.dtype == pl.String)
            quoted = sum(int(c.str.count_matches(separator, literal=True).sum()) for c in texts)
        if block.count(separator.encode()) == frame.height * (len(schema) - 1) + quoted:
            return frame
    return None


def _parse_with_csv(block: bytes, text: TextReader, layout: _CsvLayout) -> Iterator[list[str]]:
    """Parse a block row by row, and refuse a faulty row with its line.

    If the block ends inside a quoted cell, this reads on to the end of that row.
    """
    width, lines = len(layout.header), io.StringIO(block.decode()).readlines()
    line = before = text.lines_read - len(lines)
    source = chain(lines, map(bytes.decode, text.lines()))
    reader = csv.reader(source, delimiter=layout.separator, skipinitialspace=True, strict=True)
    try:
        while reader.line_num < len(lines):
            row = next(reader)
            if "".join(row if len(row) < width else row[width:]).strip():
                raise InputError(
                    f"{text.place}, line {line + 1}: this row has {len(row)} cells, and the header "
                    f"on line {layout.header_line} has {width}. Correct or remove it."
                )
            if not _is_blank_line(row, width):
                yield row if len(row) == width else (row + [""] * width)[:width]
            line = before + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{text.place}, line {line + 1}: a quote is out of place ({error})."
        ) from None
