"""Read Parquet and Arrow files, some rows at a time."""

import json
import os
from collections.abc import Iterator
from typing import BinaryIO

import polars as pl

from streamdrift.inputs.files.formats import DataFile, missing_extra, reading_errors
from streamdrift.inputs.files.options import ReadOptions, chunk_rows, only_needed, refuse_names
from streamdrift.inputs.files.typed import from_arrow, plain_table, with_categories


def read_parquet(file: DataFile, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Give a Parquet file's rows in chunks, without reading the columns that are not needed."""
    categories = _pandas_categories(file)
    table = pl.scan_parquet(_rewound(file))
    names = table.collect_schema().names()
    refuse_names(names, str(file.path))
    rows, done = table.select(pl.len()).collect().item(), 0
    for chunk in only_needed(table, read_options).collect_batches(
        chunk_size=chunk_rows(len(names))
    ):
        yield plain_table(with_categories(chunk, categories), read_options)
        done += chunk.height
        read_options.progress(f"Reading {file.path.name}", done / max(rows, 1))


def _rewound(file: DataFile) -> BinaryIO:
    """Return the content with its file descriptor at the start.

    polars reads from the descriptor, which a buffered `seek` may leave where it is.
    """
    os.lseek(file.content.fileno(), 0, os.SEEK_SET)
    return file.content


def _pandas_categories(file: DataFile) -> list[str]:
    """List the columns that pandas marked as categories in the file's footer.

    Parquet itself has no type for categories of numbers.
    """
    metadata = pl.read_parquet_metadata(_rewound(file))
    with reading_errors(f"the pandas metadata of {file.path}", ValueError, KeyError, TypeError):
        columns = json.loads(metadata["pandas"])["columns"] if "pandas" in metadata else []
        return [str(each["name"]) for each in columns if each["pandas_type"] == "categorical"]


def read_arrow(file: DataFile, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Give the rows of an Arrow file or stream in chunks."""
    for batch in _arrow_batches(file):
        refuse_names(batch.columns, str(file.path))
        for chunk in batch.iter_slices(chunk_rows(batch.width)):
            yield plain_table(only_needed(chunk.lazy(), read_options).collect(), read_options)
        read_options.progress(f"Reading {file.path.name}", file.share_read())


def _arrow_batches(file: DataFile) -> Iterator[pl.DataFrame]:
    """Read record batches with pyarrow, since polars loses categories of numbers."""
    try:
        from pyarrow import ArrowException, ipc
    except ImportError:
        raise missing_extra(file.path, "an Arrow file") from None
    is_stream = file.content.read(6) != b"ARROW1"
    file.content.seek(0)
    with reading_errors(str(file.path), ArrowException):
        if is_stream:
            batches = ipc.open_stream(file.content)
        else:
            reader = ipc.open_file(file.content)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        yield from map(from_arrow, batches)


def schema_of(file: DataFile) -> pl.Schema:
    """Return the column types of a Parquet or Arrow file, and none for other formats."""
    if file.format == "parquet":
        return pl.scan_parquet(_rewound(file)).collect_schema()
    if file.format == "arrow":
        return next(_arrow_batches(file), pl.DataFrame()).schema
    return pl.Schema()
