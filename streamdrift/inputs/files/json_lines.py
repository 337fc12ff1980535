"""Read JSON Lines and JSON arrays. Each object is a row, and is read as a message would be."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from types import NoneType
from typing import Any

import msgspec
import polars as pl

from streamdrift.core.values import parsing
from streamdrift.errors import InputError
from streamdrift.inputs.files.formats import DataFile, reading_errors
from streamdrift.inputs.files.options import CHUNK_CELLS, MAX_COLUMNS, ReadOptions
from streamdrift.inputs.files.spool import spooling
from streamdrift.inputs.files.text import TextReader
from streamdrift.inputs.files.typed import without_missing_codes
from streamdrift.inputs.formats.json_format import parse
from streamdrift.inputs.formats.protocol import RejectedError, flatten

MAX_ARRAY_CHARACTERS = 128 << 20  # an array is parsed whole

Row = tuple[bytes, dict[str, Any]]  # the line, which is empty in an array, and its object

_ADVICE = "Write one object on each line, or an array of objects: in pandas, orient='records'."
_decode_strictly = msgspec.json.Decoder(dict[str, Any]).decode
_POLARS_TYPES: dict[type, type[pl.DataType]] = {float: pl.Float64, int: pl.Int64, str: pl.String}


def _object(line: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):  # strict JSON is several times quicker to read
        return _decode_strictly(line)
    return parse(line)


def objects(file: DataFile, read_options: ReadOptions) -> Iterator[Row]:
    """Give the file's objects, and refuse a table that is written as one object."""
    text = TextReader(file.content, read_options.encoding, str(file.path))
    if text.first_character() == "[":
        yield from _array_objects(text)
        return
    rows = _line_objects(_lines(text, file, read_options), text.place)
    opening = list(islice(rows, 2))
    if len(opening) == 1 and (name := _name_of_records(opening[0][1])):
        raise InputError(
            f"{text.place} is one JSON object, with its rows under {name!r}. {_ADVICE}"
        )
    if len(opening) == 1 and _is_whole_table(flatten(opening[0][1], read_options.features_at)):
        raise InputError(
            f"{text.place} holds a whole table in one JSON object, as pandas' to_json() writes it "
            f"by default. {_ADVICE}"
        )
    yield from chain(opening, rows)


def _name_of_records(document: dict[str, Any]) -> str | None:
    """Find the rows in an answer such as `{"data": [...]}`. They outnumber its other fields."""
    for name, cell in document.items():
        if isinstance(cell, list) and len(cell) > len(document) and isinstance(cell[0], dict):
            return name
    return None


def _is_whole_table(document: dict[str, Any]) -> bool:
    """Tell a table of columns from an event, which has a plain field or one nested object."""
    cells = list(document.values())
    if len(cells) == 1 and isinstance(cells[0], dict):
        return all(map(str.isdigit, cells[0]))
    return bool(cells) and all(isinstance(cell, list | dict) for cell in cells)


def _lines(text: TextReader, file: DataFile, read_options: ReadOptions) -> Iterator[bytes]:
    while block := text.block():
        yield from block.splitlines()
        read_options.progress(f"Reading {file.path.name}", file.share_read())


def _line_objects(lines: Iterable[bytes], place: str) -> Iterator[Row]:
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                yield line.strip(), _object(line)
        except RejectedError as error:
            raise InputError(
                f"{place}, line {number}: not a whole JSON object ({error}). {_ADVICE}"
            ) from None


def _array_objects(text: TextReader) -> Iterator[Row]:
    content = text.whole(MAX_ARRAY_CHARACTERS)
    if content is None:
        raise InputError(
            f"{text.place} is a JSON array of over {MAX_ARRAY_CHARACTERS >> 20} MiB, which is the "
            "limit. Write one object on each line instead."
        )
    with reading_errors(f"{text.place} as a JSON array", ValueError, RecursionError):
        items = json.loads(content, strict=False)
    for number, item in enumerate(items, start=1):
        if not isinstance(item, dict):
            raise InputError(f"{text.place}: item {number} of its array is no object. {_ADVICE}")
        yield b"", item


def read_objects(
    rows: Iterable[Row], place: str, features_at: str | None
) -> Iterator[pl.DataFrame]:
    """Give the objects as chunks that all have the same columns.

    The last line may bring a new field, so no chunk is given until all have been read.
    """
    names: dict[str, None] = {}
    keys: list[int] = []
    uniform = True  # whether every object has the same fields in the same order
    with spooling(pl.DataFrame) as spool:
        batch: list[dict[str, Any]] = []
        for _, document in chain(rows, [(b"", None)]):  # None marks the end
            if document is not None:
                fields = flatten(document, features_at)
                batch.append(fields)
                if list(fields) != list(names):
                    uniform &= len(batch) == 1 and not keys
                    names |= dict.fromkeys(fields)
            if len(names) > MAX_COLUMNS:
                raise InputError(f"{place} has over {MAX_COLUMNS:,} different fields.")
            if batch and (document is None or 10 * len(batch) * len(names) >= CHUNK_CELLS):
                cells = zip(*(map(row.get, names) for row in batch), strict=True)
                with reading_errors(f"the field names of {place}", UnicodeError):
                    keys.append(spool.put(pl.DataFrame(list(map(plain_series, names, cells)))))
                batch = []
        order = list(names) if uniform else sorted(names)  # the rows' order must not matter
        for chunk in map(without_missing_codes, map(spool.get, keys)):
            nothing = pl.Series([None] * chunk.height, dtype=pl.String)
            yield pl.DataFrame({name: chunk.get_column(name, default=nothing) for name in order})


def plain_series(name: str, cells: Sequence[object]) -> pl.Series:
    """Turn Python values into numbers or text that mean the same by the value rules."""
    kinds = set(map(type, cells)) - {NoneType}
    if kinds == {int, float}:
        kinds = {float}
    kind = kinds.pop() if len(kinds) == 1 else object
    with suppress(KeyError, OverflowError, TypeError, UnicodeError):
        return pl.Series(name, cells, _POLARS_TYPES[kind])
    return pl.Series(name, list(map(parsing.category, cells)), pl.String)
