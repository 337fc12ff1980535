"""Read users' data through one entry point: files of every format, folders, and tables."""

import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl

from streamdrift.core.baseline.options import fold
from streamdrift.errors import InputError, listing
from streamdrift.inputs.files.columnar import read_arrow, read_parquet
from streamdrift.inputs.files.delimited import read_delimited
from streamdrift.inputs.files.folders import read_folder
from streamdrift.inputs.files.formats import DataFile, open_data, reading_errors
from streamdrift.inputs.files.json_lines import objects, read_objects
from streamdrift.inputs.files.options import CHUNK_CELLS, ReadOptions, only_needed, refuse_names
from streamdrift.inputs.files.statistical import read_statistical
from streamdrift.inputs.files.text import TextReader
from streamdrift.inputs.files.typed import plain_table

Data = Sequence[Path] | pl.DataFrame

_MAX_TABLE_ROWS = 800_000  # in a chunk of a table that is in memory already

# pandas saves an index that has no name under this one, but only if it is not 0, 1, 2 and so on.
is_pandas_index = re.compile(r"__index_level_\d+__").fullmatch


def data_name(data: Data) -> str:
    """Name the data as messages to the user do."""
    if isinstance(data, pl.DataFrame):
        return "the table"
    return str(data[0]) if len(data) == 1 else f"{data[0]} and {len(data) - 1} more"


def read_chunks(data: Data, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Give all the rows in chunks, with the columns spelled and ordered as in the first file.

    Cells are numbers, booleans, times, text or categories, which the value rules then interpret. A
    column's type may change from chunk to chunk. A fault can be raised as late as after the last.
    """
    if isinstance(data, pl.DataFrame):
        yield from _table_chunks(data, read_options)
        return
    columns: list[str] = []
    first, empty = data[0], []
    for path in data:
        rows = 0
        chunks = (each for each in _path_chunks(path, read_options) if not each.is_empty())
        for chunk in _read_ahead(chunks):
            if not columns:
                refuse_names(chunk.columns, str(path))
                columns, first = chunk.columns, path
            rows += chunk.height
            yield chunk if chunk.columns == columns else _aligned(chunk, columns, path, first)
        if not rows:
            empty.append(path)
    if not columns:
        raise InputError(f"{data_name(data)} has no rows.")
    if empty:
        read_options.note(f"There are no rows in {data_name(empty)}.")


def read_tables(data: Data, read_options: ReadOptions) -> pl.DataFrame:
    """Return all the rows in one table. A column whose type varies becomes text."""
    chunks = list(read_chunks(data, read_options))
    mixed = [name for name in chunks[0].columns if len({c[name].dtype for c in chunks}) > 1]
    return pl.concat(chunk.with_columns(pl.col(mixed).cast(pl.String)) for chunk in chunks)


def _table_chunks(table: pl.DataFrame, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    refuse_names(table.columns, "The table")
    if table.is_empty():
        raise InputError("The table has no rows.")
    with reading_errors("the table"):
        table = only_needed(table.lazy(), read_options).collect()
        for chunk in table.iter_slices(min(4 * CHUNK_CELLS // table.width, _MAX_TABLE_ROWS)):
            yield plain_table(chunk, read_options)


def _read_ahead(chunks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Read the next chunk on another core, while this one is being counted."""
    with ThreadPoolExecutor(1) as reader:
        chunk = next(chunks, None)  # here, where Ctrl-C can stop a file that is read whole
        while chunk is not None:
            following = reader.submit(lambda: next(chunks, None))
            yield chunk
            chunk = following.result()


def _aligned(chunk: pl.DataFrame, columns: list[str], path: Path, first: Path) -> pl.DataFrame:
    """Spell and order a chunk's columns as the first file does, or refuse different ones."""
    spelling = {fold(name): name for name in columns} | {name: name for name in columns}
    names = [spelling.get(name) or spelling.get(fold(name), name) for name in chunk.columns]
    unshared = sorted(name for name in set(names) ^ set(columns) if not is_pandas_index(name))
    if unshared or len(set(names)) < len(names):
        differing = listing(unshared or set(chunk.columns) - set(columns))
        raise InputError(f"{path} and {first} have different columns: {differing}.")
    chunk = chunk.rename(dict(zip(chunk.columns, names, strict=True)))
    return chunk.with_columns(pl.lit(None).alias(n) for n in set(columns) - set(names))[columns]


def _path_chunks(path: Path, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    if path.is_dir():
        yield from read_folder(path, read_options)
        return
    with open_data(path) as file:
        match file.format:
            case "parquet":
                yield from read_parquet(file, read_options)
            case "arrow":
                yield from read_arrow(file, read_options)
            case "workbook":
                yield from _sheet_chunks(file, read_options)
            case "json":
                yield from read_objects(
                    objects(file, read_options), str(path), read_options.features_at
                )
            case "csv":
                text = TextReader(file.content, read_options.encoding, str(path))
                for chunk in read_delimited(text, read_options):
                    yield chunk
                    read_options.progress(f"Reading {path.name}", file.share_read())
            case _:
                yield from read_statistical(file, read_options)


def _sheet_chunks(file: DataFile, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Read a workbook's sheet by way of a temporary CSV file."""
    from streamdrift.inputs.files.workbook import without_padding, write_sheet

    with tempfile.TemporaryFile() as copy:
        sheet = io.TextIOWrapper(copy, "utf-8", "replace", newline="")
        write_sheet(file.path, read_options.sheet, sheet)
        sheet.seek(0)
        text = TextReader(sheet.detach(), "utf-8", str(file.path))
        yield from map(without_padding, read_delimited(text, read_options))
