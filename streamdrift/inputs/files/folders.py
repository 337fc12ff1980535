"""Read a folder of Parquet parts, as Spark and Hive write a table."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import msgspec
import polars as pl

from streamdrift.core.baseline.options import fold
from streamdrift.errors import InputError, listing
from streamdrift.inputs.files.columnar import read_parquet, schema_of
from streamdrift.inputs.files.formats import open_data, reading_errors
from streamdrift.inputs.files.options import ReadOptions

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# These tables keep replaced and deleted rows in their folder, and only their log says which count.
_TABLE_LOGS = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json*": "an Iceberg",
}


class _Commit(msgspec.Struct):
    removed: list[str] = []


def parts_of(folder: Path) -> list[Path]:
    """List the data files under a folder, without `_SUCCESS`, checksums and empty files."""
    with reading_errors(str(folder)):
        parts = list(_walk(folder))
    if not parts:
        raise InputError(f"The folder {folder} holds no data files.")
    return parts


def _walk(folder: Path) -> Iterator[Path]:
    for pattern, kind in _TABLE_LOGS.items():
        if any(folder.glob(pattern)):
            raise InputError(
                f"{folder} is {kind} table, whose files may hold deleted rows. "
                "Export its current rows as Parquet."
            )
    removed = _removed_by_databricks(folder)
    for path in sorted(folder.iterdir()):
        if path.name in removed:
            continue
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        if path.is_dir():
            yield from _walk(path)
        elif path.stat().st_size:
            yield path


def _removed_by_databricks(folder: Path) -> set[str]:
    """Name the parts that an overwrite replaced. They stay in the folder until it is vacuumed."""
    removed = set()
    for log in folder.glob("_committed_[0-9]*"):
        try:
            removed.update(msgspec.json.decode(log.read_bytes(), type=_Commit).removed)
        except msgspec.DecodeError:
            raise InputError(f"{log} should list the parts that count, but is damaged.") from None
    return removed


def read_folder(folder: Path, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
    """Read every part with the columns of all parts, and with those that folder names give."""
    parts = parts_of(folder)
    columns = {part: _columns(part, folder) for part in parts}
    spelling: dict[str, str] = {}
    for names in columns.values():
        spelling |= {fold(name): name for name in names if fold(name) not in spelling}
    everywhere = set.intersection(*(set(map(fold, names)) for names in columns.values()))
    partial = [name for key, name in spelling.items() if key not in everywhere]
    if partial:
        read_options.note(
            f"Some parts of {folder} lack {listing(partial)}, which is missing there."
        )
    without_progress = replace(read_options, progress=lambda task, share: None)
    for done, part in enumerate(parts, start=1):
        present = set(map(fold, columns[part]))
        added = {name: None for key, name in spelling.items() if key not in present}
        with open_data(part) as file:
            for chunk in read_parquet(file, without_progress):
                stored = set(map(fold, chunk.columns))
                yield chunk.with_columns(
                    pl.lit(value, pl.String).alias(name)
                    for name, value in (_partition(part, folder) | added).items()
                    if fold(name) not in stored
                )
        read_options.progress(f"Reading {folder.name}", done / len(parts))


def _columns(part: Path, folder: Path) -> list[str]:
    """List a part's columns, with those in its path, and refuse a part that is not Parquet."""
    with open_data(part) as file:
        if file.format != "parquet":
            raise InputError(
                f"{part} is not Parquet, and a folder is read as the parts of one Parquet table. "
                f"Give other files by name, as in {folder}{os.sep}*{part.suffix}."
            )
        return [*schema_of(file).names(), *_partition(part, folder)]


def _partition(part: Path, folder: Path) -> dict[str, str | None]:
    """Return the columns in a path such as `month=2026-01/region=north/part-0.parquet`."""
    pairs = (name.split("=", 1) for name in part.relative_to(folder).parts[:-1] if "=" in name)
    return {
        unquote(name): None if value == _NULL_PARTITION else unquote(value) for name, value in pairs
    }
