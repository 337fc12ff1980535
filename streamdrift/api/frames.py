"""Between the caller's kind of table and polars."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import narwhals as nw
import polars as pl

from streamdrift.core.baseline.recipe import match_column
from streamdrift.core.baseline.scorecard import Characteristic
from streamdrift.core.values import UNREADABLE
from streamdrift.errors import InputError
from streamdrift.inputs.files.json_lines import plain_series
from streamdrift.inputs.files.reading import Reading
from streamdrift.inputs.files.tables import Data, read_tables
from streamdrift.inputs.scorecard_file import (
    read_scorecard,
    scorecard_from_dict,
    scorecard_from_table,
)

Backend = Literal["pandas", "polars", "pyarrow"]

_FEW_NAMES = 1000


def backend_of(table: object) -> Backend:
    if nw.dependencies.is_pandas_dataframe(table):
        return "pandas"
    return "pyarrow" if nw.dependencies.is_pyarrow_table(table) else "polars"


def as_data(given: Any) -> Data:
    listed = given if isinstance(given, list | tuple) else [given]
    if listed and all(isinstance(each, str | PathLike) for each in listed):
        return [Path(each).expanduser() for each in listed]
    if nw.dependencies.is_pandas_dataframe(given):
        return _from_pandas(given)
    if isinstance(given, pl.LazyFrame):
        return given.collect()
    if isinstance(given, pl.DataFrame):
        return given
    if not hasattr(given, "__arrow_c_stream__") or not hasattr(given, "schema"):
        kind = type(given).__name__
        raise InputError(f"Expected a pandas, polars or Arrow table, or a file's path, not {kind}.")
    try:
        return pl.DataFrame(given)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Cannot read the table: {str(error).splitlines()[0]}") from None


def own_zone(data: Data, time: str | None) -> str:
    """The zone that a table's column of times carries, or else UTC."""
    if isinstance(data, pl.DataFrame) and time and (name := match_column(time, data.columns)):
        return getattr(data.schema[name], "time_zone", None) or "UTC"
    return "UTC"


def as_scorecard(given: Any, reading: Reading) -> Sequence[Characteristic]:
    """A file, a table, toad's dict of dicts, or scorecardpy's dict of tables."""
    if isinstance(given, str | PathLike):
        return read_scorecard(Path(given).expanduser(), reading)
    if isinstance(given, Mapping) and all(isinstance(each, Mapping) for each in given.values()):
        return scorecard_from_dict(given, "The scorecard")
    tables = []
    for each in given.values() if isinstance(given, Mapping) else [given]:
        if nw.dependencies.is_pandas_dataframe(each):  # optbinning's cells hold arrays
            each = each.map(lambda cell: str(cell.tolist()) if getattr(cell, "ndim", 0) else cell)
            each = each.map(lambda cell: str(cell) if isinstance(cell, list) else cell)
        tables.append(read_tables(as_data(each), reading).cast(pl.String))
    return scorecard_from_table(pl.concat(tables, how="diagonal"), "The scorecard")


def _from_pandas(frame: Any) -> pl.DataFrame:
    """A named index, such as the loan's id or the date, counts as a column."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name).to_series()) for name in named]
    series = [_pandas_column(str(name), cells) for name, cells in (*columns, *frame.items())]
    names = [each.name for each in series]
    for name in (name for name in names if names.count(name) > 1):
        raise InputError(f"The table has two columns named {name!r}.")
    return pl.DataFrame(series)


def _pandas_column(name: str, cells: Any) -> pl.Series:
    """polars' own conversion needs pyarrow, and refuses a column of mixed types."""
    if zone := getattr(cells.dtype, "tz", None):
        cells = cells.dt.tz_convert(None)
    if cells.dtype.kind == "M":
        times = pl.Series(name, cells.to_numpy("M8[us]"))
        if zone:
            times = times.dt.replace_time_zone("UTC")
            with suppress(pl.exceptions.PolarsError):  # not every zone has a name
                times = times.dt.convert_time_zone(str(zone).removeprefix("UTC") or "UTC")
        return times
    if cells.dtype.kind in "biufm" and not hasattr(cells.dtype, "na_value"):
        return pl.Series(name, cells.to_numpy())
    if cells.dtype.kind == "f":
        return pl.Series(name, cells.to_numpy(cells.dtype.numpy_dtype, na_value=float("nan")))
    with suppress(TypeError):  # a cell that cannot be hashed
        codes, distinct = cells.factorize()
        values = distinct.tolist()
        if len(values) < _FEW_NAMES and set(map(type, values)) == {str}:
            with suppress(UnicodeError):
                return pl.Series(name, [*values, None], pl.Enum(values)).gather(codes)
        if cells.dtype != object:  # among objects, True would have passed for 1
            return _plain_series(name, [*values, None]).gather(codes)
    return _plain_series(name, cells.astype(object).where(cells.notna(), None).tolist())


def _plain_series(name: str, values: list[object]) -> pl.Series:
    if not set(map(type, values)) <= {str, int, float, bool, type(None)}:
        values = list(map(_scalar, values))
    return plain_series(name, values)


def _scalar(value: object) -> object:
    if value is None or isinstance(value, bool | int | float):
        return value
    if hasattr(value, "__len__") and not isinstance(value, str):
        return UNREADABLE
    return value.isoformat() if isinstance(value, date) else str(value)


def as_table(columns: Mapping[str, Any], schema: Mapping[str, Any], backend: Backend) -> Any:
    return nw.from_dict(columns, schema, backend=backend).to_native()
