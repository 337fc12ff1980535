"""Turn a data file's rows into JSON messages that mean what the cells meant."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import polars as pl

from streamdrift.core.baseline.options import find_column
from streamdrift.core.values.parsing import PRINTED_NUMBER
from streamdrift.errors import InputError
from streamdrift.inputs.files.dates import DateReader
from streamdrift.inputs.files.formats import DataFile, open_data
from streamdrift.inputs.files.json_lines import objects, plain_series
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.spool import spooling
from streamdrift.inputs.files.tables import data_name, is_pandas_index, read_chunks

_BATCH_EVENTS = 10_000


@contextmanager
def read_events(
    paths: Sequence[Path], read_options: ReadOptions, time: str | None = None
) -> Iterator[tuple[int, Iterator[bytes]]]:
    """Give the number of messages and the messages.

    The files are read to their end first, so that a faulty one fails before anything is sent.
    """
    messages = chain.from_iterable(_file_events(path, read_options, time) for path in paths)
    count, keys = 0, []
    with spooling(list[bytes]) as spool:
        while batch := list(islice(messages, _BATCH_EVENTS)):
            count += len(batch)
            keys.append(spool.put(batch))
        if not count:
            raise InputError(f"{data_name(paths)} has no rows.")
        yield count, chain.from_iterable(map(spool.get, keys))


def _file_events(path: Path, read_options: ReadOptions, time: str | None) -> Iterator[bytes]:
    """Give one file's rows as messages, with the `time` column in ISO 8601."""
    untyped = not path.is_dir()
    if path.is_file() or path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        with open_data(path) as file:
            untyped = file.format in ("csv", "workbook")
            if file.format == "json":
                yield from _json_events(file, read_options, time)
                return
    dates = None
    for chunk in read_chunks([path], read_options):
        name = find_column("time", time, chunk.columns) if time else None
        if name:
            dates = dates or DateReader([path], name, read_options)
            chunk = chunk.with_columns(dates.as_in_messages(chunk[name]))
        kept = [cells for cells in chunk if cells.name == name or not is_pandas_index(cells.name)]
        if untyped:
            kept = list(map(_typed, kept))
        yield from table_events(pl.DataFrame(list(map(_for_json, kept))))


def _json_events(file: DataFile, read_options: ReadOptions, time: str | None) -> Iterator[bytes]:
    """Send each object as it is, nested fields included, but for the spelling of its time."""
    source, dates = objects(file, read_options), None
    while batch := list(islice(source, _BATCH_EVENTS)):
        if not time:
            yield from (line or json.dumps(document).encode() for line, document in batch)
            continue
        documents = [document for _, document in batch]
        name = find_column("time", time, list(dict.fromkeys(chain.from_iterable(documents))))
        dates = dates or DateReader([file.path], name, read_options)
        spelled = dates.as_in_messages(plain_series(name, [each.get(name) for each in documents]))
        for document, moment in zip(documents, spelled, strict=True):
            yield json.dumps(document | {name: moment} if name in document else document).encode()


def table_events(frame: pl.DataFrame) -> Iterator[bytes]:
    """Give each row of a table as one JSON message."""
    for chunk in frame.iter_slices(_BATCH_EVENTS):
        yield from chunk.write_ndjson().encode().splitlines()


def _for_json(cells: pl.Series) -> pl.Series:
    """Write times as text, and infinities too: JSON would write null, which means missing."""
    if cells.dtype.is_temporal() or (cells.dtype.is_float() and cells.is_infinite().any()):
        return cells.cast(pl.String)
    return cells


def _typed(cells: pl.Series) -> pl.Series:
    """Turn a column of text into numbers or booleans, if each cell could be printed back from them.

    The ids 1001.1 and 1001.10 are one number, so their column stays text.
    """
    if cells.dtype != pl.String:
        return cells
    if cells.str.contains(f"^{PRINTED_NUMBER}$").all():
        numbers = cells.cast(pl.Float64 if cells.str.contains("[.eE]").any() else pl.Int64)
        printed = numbers.cast(pl.String).str.strip_suffix(".0")
        return numbers if (printed == cells.str.strip_suffix(".0")).all() else cells
    if cells.str.contains("^(?i:true|false)$").all():
        return cells.str.to_lowercase() == "true"
    return cells
