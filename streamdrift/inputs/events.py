"""A data file's rows as JSON messages that mean, by the value rules, what the cells meant."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from streamdrift.core.values import PRINTED_NUMBER
from streamdrift.inputs.tables import Reading, is_json_lines, json_lines, read_table


def read_events(path: Path, reading: Reading) -> tuple[int, Iterator[bytes]]:
    """How many there are, and the messages. A faulty file fails here, before any is sent."""
    if is_json_lines(path):
        lines = [line for line, _ in json_lines(path, reading)]
        return len(lines), iter(lines)
    frame = pl.DataFrame(map(_typed, read_table(path, reading)))
    return frame.height, table_events(frame)


def table_events(frame: pl.DataFrame) -> Iterator[bytes]:
    for chunk in frame.iter_slices(10_000):
        yield from chunk.write_ndjson().encode().splitlines()


def _typed(cells: pl.Series) -> pl.Series:
    """Numbers and booleans as JSON's own, where that loses nothing."""
    if cells.dtype.is_float() and cells.is_infinite().any():
        return cells.cast(pl.String)  # JSON would write null, and invalid is not missing
    if cells.dtype != pl.String:
        return cells
    if cells.str.contains(f"^{PRINTED_NUMBER}$").all():
        return cells.cast(pl.Float64 if cells.str.contains("[.eE]").any() else pl.Int64)
    if cells.str.contains("^(?i:true|false)$").all():
        return cells.str.to_lowercase() == "true"
    return cells
