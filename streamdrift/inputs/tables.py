"""The one reader of users' data files: CSV, Parquet and JSON Lines, gzipped or not."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
import polars as pl

from streamdrift.core import values
from streamdrift.core.columns import Column, Levels
from streamdrift.core.recipe import fold
from streamdrift.errors import InputError, listing
from streamdrift.inputs.delimited import read_delimited
from streamdrift.inputs.messages import RejectedError, flatten, parse
from streamdrift.inputs.numerals import Mark

MOST_COLUMNS = 20_000

_JSON_LINES = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_selects_columns = re.compile(r"\*|\^.*\$").fullmatch  # to polars, these are patterns


@dataclass(frozen=True)
class Reading:
    """What cannot be told from a file itself."""

    encoding: str = "utf-8"
    decimal: Mark | None = None
    features_at: str | None = None
    verbatim: Sequence[str] = ()  # columns of codes, in which $1,000 is a name and not a number


def read_tables(paths: Sequence[Path], reading: Reading) -> pl.DataFrame:
    """The rows of all the files, with the columns spelled as in the first."""
    first, *others = (read_table(path, reading) for path in paths)
    spelling = {fold(name): name for name in first.columns}
    frames = [first]
    for path, frame in zip(paths[1:], others, strict=True):
        names = [n if n in first.columns else spelling.get(fold(n), n) for n in frame.columns]
        if sorted(names) != sorted(first.columns):
            odd = listing(sorted(set(names) ^ set(first.columns)))
            raise InputError(f"{path} and {paths[0]} have different columns: {odd}.")
        frames.append(frame.rename(dict(zip(frame.columns, names, strict=True)))[first.columns])
    mixed = [name for name in first.columns if len({frame[name].dtype for frame in frames}) > 1]
    return pl.concat(frame.with_columns(pl.col(mixed).cast(pl.String)) for frame in frames)


def read_table(path: Path, reading: Reading) -> pl.DataFrame:
    """Columns of numbers, booleans or text, which the value rules then interpret."""
    if _suffix(path) in _WORKBOOKS:
        raise InputError(f"{path} is a workbook. Save the sheet as CSV.")
    with _opened(path, reading) as file:
        if is_json_lines(path):
            frame = _read_json_lines(path, reading)
        elif _suffix(path) in _PARQUET:
            frame = pl.DataFrame(map(_plain, pl.read_parquet(file.read())))
        else:
            text = file.read().decode(reading.encoding)
            frame = read_delimited(text, str(path), reading.decimal, reading.verbatim)
    for name in filter(_selects_columns, frame.columns):
        raise InputError(f"{path}: a column cannot be named {name!r}. Rename it.")
    if frame.is_empty():
        raise InputError(f"{path} has no rows.")
    if frame.width > MOST_COLUMNS:
        raise InputError(f"{path} has over {MOST_COLUMNS:,} columns.")
    return frame


def is_json_lines(path: Path) -> bool:
    return _suffix(path) in _JSON_LINES


def json_lines(path: Path, reading: Reading) -> Iterator[tuple[bytes, dict[str, object]]]:
    """Each line that is not blank, as UTF-8 and as an object."""
    with _opened(path, reading) as file:
        text = file.read().decode(reading.encoding).removeprefix("\ufeff")
    for number, line in enumerate(text.encode().splitlines(), start=1):
        try:
            if line.strip():
                yield line.strip(), parse(line)
        except RejectedError as error:
            raise InputError(
                f"{path}, line {number}: not a whole JSON object ({error}). "
                "JSON Lines has one object on each line."
            ) from None


def _read_json_lines(path: Path, reading: Reading) -> pl.DataFrame:
    columns: dict[str, list[str | None]] = {}
    rows, uniform = 0, True
    for _, document in json_lines(path, reading):
        fields = flatten(document, reading.features_at)
        uniform = uniform and (not rows or list(fields) == list(columns))
        for name, value in fields.items():
            cells = columns.setdefault(name, [])
            cells += [None] * (rows - len(cells))
            cells.append(values.category(value))
        rows += 1
        if len(columns) > MOST_COLUMNS:
            raise InputError(f"{path} has over {MOST_COLUMNS:,} different fields.")
    names = list(columns) if uniform else sorted(columns)  # never as the rows' order has it
    padded = {name: columns[name] + [None] * (rows - len(columns[name])) for name in names}
    return pl.DataFrame(padded, schema=dict.fromkeys(names, pl.String))


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def _opened(path: Path, reading: Reading) -> Iterator[BinaryIO]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield cast(BinaryIO, file)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: this is not {reading.encoding} text. Name the file's encoding "
            "with --encoding, for example gbk, cp1252 or utf-16."
        ) from None
    except (OSError, EOFError, zlib.error, UnicodeError, pl.exceptions.PolarsError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        raise InputError(f"Cannot read {path}: {cause.rstrip('.')}.") from None


def _plain(series: pl.Series) -> pl.Series:
    kind = series.dtype
    if kind.is_nested() or kind == pl.Binary:
        return series.is_null().replace_strict({True: None, False: values.UNREADABLE})
    if kind == pl.Float32:  # 0.1, as it was meant and as a CSV export would show it
        return series.cast(pl.String).cast(pl.Float64)
    if kind == pl.Duration:
        return series.dt.total_seconds(fractional=True)
    if kind.is_integer() or kind in (pl.Float64, pl.Boolean):
        return series
    return series.cast(pl.String)


def column(series: pl.Series) -> Column:
    """Apply the value rules: polars reads the plain numbers, and `number` each other spelling."""
    numbers = series.cast(pl.String) if series.dtype == pl.Boolean else series
    floats = numbers.cast(pl.Float64, strict=False)
    result = floats.to_numpy(writable=True)
    if (odd := floats.is_null() & numbers.is_not_null()).any():
        spellings = _levels(numbers.filter(odd))
        meanings = np.array([values.number(spelling) for spelling in spellings.values])
        result[odd.to_numpy()] = meanings[spellings.codes]
    return Column(series.name, result, lambda: _levels(series))


def _levels(series: pl.Series) -> Levels:
    distinct = series.unique(maintain_order=True)
    codes = series.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
    return Levels(distinct.to_list(), codes.to_numpy().astype(np.int64))
