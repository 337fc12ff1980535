"""A data file's rows as JSON messages that mean, by the value rules, what the cells meant."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import polars as pl

from streamdrift.core.baseline.recipe import find_column
from streamdrift.core.values import PRINTED_NUMBER
from streamdrift.inputs.files.dates import Dates
from streamdrift.inputs.files.reading import Reading
from streamdrift.inputs.files.spool import spooling
from streamdrift.inputs.files.tables import is_json_lines, read_chunks, read_messages


@contextmanager
def read_events(
    paths: Sequence[Path], reading: Reading, time: str | None = None
) -> Iterator[tuple[int, Iterator[bytes]]]:
    """How many there are, and the messages. A faulty file fails here, before any is sent."""
    messages = chain.from_iterable(_file_events(path, reading, time) for path in paths)
    count, keys = 0, []
    with spooling(list[bytes]) as spool:
        while some := list(islice(messages, 10_000)):
            count += len(some)
            keys.append(spool.put(some))
        yield count, chain.from_iterable(map(spool.get, keys))


def _file_events(path: Path, reading: Reading, time: str | None) -> Iterator[bytes]:
    if is_json_lines(path) and not time:
        yield from read_messages(path, reading)
        return
    dates = None
    for chunk in read_chunks([path], reading):
        if time:
            name = find_column("time", time, chunk.columns)
            dates = dates or Dates([path], name, reading)
            chunk = chunk.with_columns(dates.as_in_messages(chunk[name]))
        yield from table_events(pl.DataFrame([_typed(cells) for cells in chunk]))


def table_events(frame: pl.DataFrame) -> Iterator[bytes]:
    for chunk in frame.iter_slices(10_000):
        yield from chunk.write_ndjson().encode().splitlines()


def _typed(cells: pl.Series) -> pl.Series:
    """Numbers and booleans as JSON's own, where that loses nothing."""
    if cells.dtype.is_float() and cells.is_infinite().any():
        return cells.cast(pl.String)  # JSON would write null, and invalid is not missing
    if cells.dtype.is_temporal():
        return cells.cast(pl.String)
    if cells.dtype != pl.String:
        return cells
    if cells.str.contains(f"^{PRINTED_NUMBER}$").all():
        return cells.cast(pl.Float64 if cells.str.contains("[.eE]").any() else pl.Int64)
    if cells.str.contains("^(?i:true|false)$").all():
        return cells.str.to_lowercase() == "true"
    return cells
