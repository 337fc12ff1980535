"""The one reader of users' data: CSV, workbooks, Parquet, JSON Lines, and tables in memory."""

import gzip
import io
import os
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl

from streamdrift.core import values
from streamdrift.core.baseline.recipe import fold
from streamdrift.errors import InputError, listing
from streamdrift.inputs.files.delimited import read_delimited
from streamdrift.inputs.files.json_lines import objects, read_json_lines
from streamdrift.inputs.files.reading import CHUNK_CELLS, Reading, refuse_names
from streamdrift.inputs.files.text import Text

Data = Sequence[Path] | pl.DataFrame

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def data_name(data: Data) -> str:
    if isinstance(data, pl.DataFrame):
        return "the table"
    return str(data[0]) if len(data) == 1 else f"{data[0]} and {len(data) - 1} more"


def read_chunks(data: Data, reading: Reading) -> Iterator[pl.DataFrame]:
    """All the rows, some at a time, with the columns spelled and ordered as in the first file.

    Cells are numbers, booleans, times or text, which the value rules then interpret. A column's
    type may change from chunk to chunk. A fault can be raised as late as after the last.
    """
    if isinstance(data, pl.DataFrame):
        refuse_names(data.columns, "The table")
        table = _needed(data.lazy(), reading).collect()
        yield from _some(map(_plain, table.iter_slices(4 * _chunk_rows(table.width))), "The table")
        return
    columns: list[str] = []
    for path in data:
        for chunk in _ahead(_some(_file_chunks(path, reading), str(path))):
            columns = columns or chunk.columns
            yield chunk if chunk.columns == columns else _aligned(chunk, columns, path, data[0])


def read_tables(data: Data, reading: Reading) -> pl.DataFrame:
    """All the rows at once."""
    chunks = list(read_chunks(data, reading))
    mixed = [name for name in chunks[0].columns if len({c[name].dtype for c in chunks}) > 1]
    return pl.concat(chunk.with_columns(pl.col(mixed).cast(pl.String)) for chunk in chunks)


def is_json_lines(path: Path) -> bool:
    return _suffix(path) in _JSON_LINES


def read_messages(path: Path, reading: Reading) -> Iterator[bytes]:
    """The lines of a JSON Lines file, each checked to be an object."""
    with _opened(path) as (file, _):
        lines = _lines(Text(file, reading.encoding, str(path)), lambda: None)
        yield from (line for line, _ in objects(lines, str(path)))


def _some(chunks: Iterator[pl.DataFrame], place: str) -> Iterator[pl.DataFrame]:
    filled = (chunk for chunk in chunks if not chunk.is_empty())
    if (first := next(filled, None)) is None:
        raise InputError(f"{place} has no rows.")
    refuse_names(first.columns, place)
    yield first
    yield from filled


def _ahead(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Read the next chunk on another core, while this one is being counted."""
    with ThreadPoolExecutor(1) as reader:
        chunk = next(chunks, None)  # here, where Ctrl-C can stop a file that is read whole
        while chunk is not None:
            coming = reader.submit(lambda: next(chunks, None))
            yield chunk
            chunk = coming.result()


def _aligned(chunk: pl.DataFrame, columns: list[str], path: Path, first: Path) -> pl.DataFrame:
    spelling = {fold(name): name for name in columns} | {name: name for name in columns}
    names = [spelling.get(name) or spelling.get(fold(name), name) for name in chunk.columns]
    if sorted(names) != sorted(columns):
        odd = listing(sorted(set(names) ^ set(columns)))
        raise InputError(f"{path} and {first} have different columns: {odd}.")
    return chunk.rename(dict(zip(chunk.columns, names, strict=True)))[columns]


def _file_chunks(path: Path, reading: Reading) -> Iterator[pl.DataFrame]:
    task = f"Reading {path.name}"
    with _opened(path) as (file, share):
        if _suffix(path) in _PARQUET:
            table = pl.scan_parquet(file.read() if isinstance(file, gzip.GzipFile) else file)
            rows, done = table.select(pl.len()).collect().item(), 0
            refuse_names(names := table.collect_schema().names(), str(path))
            for chunk in _needed(table, reading).collect_batches(
                chunk_size=_chunk_rows(len(names))
            ):
                yield _plain(chunk)
                reading.progress(task, (done := done + chunk.height) / max(rows, 1))
        elif _suffix(path) in _WORKBOOKS:
            yield from _sheet_chunks(path, reading)
        elif _suffix(path) in (".zip", ".7z", ".rar", ".sas7bdat"):
            raise InputError(f"Cannot read {_suffix(path)} files. Unpack or export {path} first.")
        elif is_json_lines(path):
            text = Text(file, reading.encoding, str(path))
            lines = _lines(text, lambda: reading.progress(task, share()))
            yield from read_json_lines(lines, str(path), reading.features_at)
        else:
            for chunk in read_delimited(Text(file, reading.encoding, str(path)), reading):
                yield chunk
                reading.progress(task, share())


def _sheet_chunks(path: Path, reading: Reading) -> Iterator[pl.DataFrame]:
    from streamdrift.inputs.files.workbook import write_sheet

    with tempfile.TemporaryFile() as file:
        sheet = io.TextIOWrapper(file, "utf-8", "replace", newline="")
        write_sheet(path, reading.sheet, sheet)
        sheet.seek(0)
        yield from read_delimited(Text(sheet.detach(), "utf-8", str(path)), reading)


def _lines(text: Text, after_block: Callable[[], None]) -> Iterator[bytes]:
    while block := text.block():
        yield from block.splitlines()
        after_block()


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _chunk_rows(width: int) -> int:
    return min(CHUNK_CELLS // max(width, 1), 200_000)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[BinaryIO, Callable[[], float]]]:
    """The file's content, and what share of it has been read."""
    try:
        with path.open("rb") as raw:
            size = os.fstat(raw.fileno()).st_size
            file = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
            yield cast(BinaryIO, file), lambda: raw.tell() / size if size else 0
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"Cannot read {path}: {cause.rstrip('.')}.") from None


def _needed(table: pl.LazyFrame, reading: Reading) -> pl.LazyFrame:
    """Other columns keep their names, which messages may suggest, but are not read."""
    names = table.collect_schema().names()
    return table.with_columns(pl.lit(None).alias(n) for n in names if not reading.needed(n))


def _plain(chunk: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_plain_cells(cells) for cells in chunk])


def _plain_cells(series: pl.Series) -> pl.Series:
    kind = series.dtype
    if kind.is_nested() or kind in (pl.Binary, pl.Object):
        return series.is_null().replace_strict({True: None, False: values.UNREADABLE})
    if kind == pl.Float32:  # 0.1, as it was meant and as a CSV export would show it
        return series.cast(pl.String).cast(pl.Float64)
    if kind == pl.Duration:
        return series.dt.total_seconds(fractional=True)
    if kind.is_integer() or kind in (
        pl.Float64,
        pl.Boolean,
        pl.Date,
        pl.Datetime,
        pl.Null,
        pl.Enum,
    ):
        return series
    return series.cast(pl.String)
