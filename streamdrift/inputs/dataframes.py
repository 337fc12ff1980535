"""Convert between the caller's kind of table and polars."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, tzinfo
from os import PathLike
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import narwhals as nw
import polars as pl

from streamdrift.core.baseline.options import match_column
from streamdrift.core.schema.scorecard import Characteristic
from streamdrift.core.values.parsing import INVALID_CATEGORY
from streamdrift.errors import InputError
from streamdrift.inputs.files.formats import reading_errors
from streamdrift.inputs.files.json_lines import plain_series
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.tables import Data, read_tables
from streamdrift.inputs.files.typed import from_arrow
from streamdrift.inputs.files.zones import own_zone
from streamdrift.inputs.scorecards import read_scorecard, scorecard_from_dict, scorecard_from_table

Backend = Literal["pandas", "polars", "pyarrow"]

_MAX_ENUM = 1000


def backend_of(table: object) -> Backend:
    """Tell which kind of table the results should be. For a file, it is polars."""
    if nw.dependencies.is_pandas_dataframe(table):
        return "pandas"
    return "pyarrow" if nw.dependencies.is_pyarrow_table(table) else "polars"


def as_data(given: Any, text_as_categories: bool = False) -> Data:
    """Turn the caller's table into a polars table, or the caller's paths into a list of paths.

    `text_as_categories` types pandas text with few distinct values as categories. They are quicker
    to count, but a baseline would take that type for the user's own.
    """
    listed = given if isinstance(given, list | tuple) else [given]
    if listed and all(isinstance(each, str | PathLike) for each in listed):
        return [Path(each).expanduser() for each in listed]
    if nw.dependencies.is_pandas_dataframe(given):
        return _from_pandas(given, text_as_categories)
    if isinstance(given, pl.DataFrame):
        return given
    is_arrow = hasattr(given, "__arrow_c_stream__") and hasattr(given, "schema")
    if not is_arrow and not isinstance(given, pl.LazyFrame):
        kind = type(given).__name__
        raise InputError(f"Expected a pandas, polars or Arrow table, or a file's path, not {kind}.")
    with reading_errors("the table", TypeError, ValueError):
        if isinstance(given, pl.LazyFrame):
            return given.collect()
        return from_arrow(given) if type(given).__module__ == "pyarrow.lib" else pl.DataFrame(given)


def zone_of(given: Any, data: Data, time: str | None, read_options: ReadOptions) -> tzinfo | None:
    """Return the zone of the time column, if it has one. `data` is `as_data(given)`."""
    if not time or not nw.dependencies.is_pandas_dataframe(given):
        return own_zone(data, time, read_options)
    columns = dict(_pandas_columns(given))
    name = match_column(time, list(columns))
    if name is None:
        return None
    first = next(iter(columns[name].dropna().head(1)), None)
    if isinstance(first, str):
        return own_zone(data, time, read_options)
    zone = first.tzinfo if isinstance(first, datetime) else None
    # pytz's zones give wrong offsets to `datetime`, so a zone that has a name is looked up anew.
    key = getattr(zone, "zone", None)
    return ZoneInfo(key) if key else zone


def as_scorecard(given: Any, read_options: ReadOptions) -> Sequence[Characteristic]:
    """Read a scorecard from a file, a table, toad's dict of dicts or scorecardpy's of tables."""
    if isinstance(given, str | PathLike):
        return read_scorecard(Path(given).expanduser(), read_options)
    if isinstance(given, Mapping) and all(isinstance(each, Mapping) for each in given.values()):
        return scorecard_from_dict(given, "The scorecard")
    tables = []
    for each in given.values() if isinstance(given, Mapping) else [given]:
        if nw.dependencies.is_pandas_dataframe(each):  # optbinning's cells hold arrays
            each = each.map(lambda cell: str(cell.tolist()) if getattr(cell, "ndim", 0) else cell)
            each = each.map(lambda cell: str(cell) if isinstance(cell, list) else cell)
        tables.append(read_tables(as_data(each), read_options).cast(pl.String))
    return scorecard_from_table(pl.concat(tables, how="diagonal"), "The scorecard")


def _pandas_columns(frame: Any) -> list[tuple[str, Any]]:
    """List the columns by name. A named index, such as the loan's id, counts as one."""
    levels = [
        (name, frame.index.get_level_values(at).to_series())
        for at, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    return [(str(name), cells) for name, cells in (*levels, *frame.items())]


def _from_pandas(frame: Any, text_as_categories: bool) -> pl.DataFrame:
    columns = _pandas_columns(frame)
    repeated = [name for name, uses in Counter(name for name, _ in columns).items() if uses > 1]
    if repeated:
        raise InputError(f"The table has two columns named {repeated[0]!r}.")
    series = []
    for name, cells in columns:
        with reading_errors(
            f"the column {name!r}", TypeError, ValueError, OverflowError, NotImplementedError
        ):
            series.append(_pandas_column(name, cells, text_as_categories))
    return pl.DataFrame({each.name: each for each in series})


def _pandas_column(name: str, cells: Any, text_as_categories: bool) -> pl.Series:
    """Convert one pandas column.

    polars' own conversion needs pyarrow, and refuses a column of mixed types.
    """
    type_name = str(cells.dtype)
    if type_name == "category":
        names = _plain_series(name, [*cells.cat.categories.tolist(), None])
        if names.dtype != pl.Binary:
            names = names.cast(pl.String).cast(pl.Categorical)
        return names.gather(cells.cat.codes.to_numpy("int64"))
    if type_name.startswith("dictionary"):
        return _pandas_column(name, cells.astype(object).astype("category"), text_as_categories)
    if type_name.startswith("period"):
        cells = cells.dt.start_time
    elif type_name.startswith("Sparse"):
        cells = cells.sparse.to_dense()
    if type_name.startswith(("datetime64", "timestamp")) and cells.dt.tz is not None:
        in_utc = pl.Series(name, cells.dt.tz_convert(None).to_numpy("M8[us]"))
        return in_utc.dt.replace_time_zone("UTC")
    if type_name.startswith(("datetime64", "timestamp")):
        return pl.Series(name, cells.to_numpy("M8[us]"))
    if cells.dtype.kind == "m":
        return pl.Series(name, cells.dt.total_seconds().to_numpy(float, na_value=float("nan")))
    if cells.dtype.kind in "biuf" and not hasattr(cells.dtype, "na_value"):
        return pl.Series(name, cells.to_numpy())
    if cells.dtype.kind == "f":
        return pl.Series(name, cells.to_numpy(cells.dtype.numpy_dtype, na_value=float("nan")))
    with suppress(TypeError, NotImplementedError):  # a cell that cannot be hashed
        codes, distinct = cells.factorize()
        values = distinct.tolist()
        if text_as_categories and len(values) < _MAX_ENUM and set(map(type, values)) == {str}:
            with suppress(UnicodeError):
                return pl.Series(name, [*values, None], pl.Enum(values)).gather(codes)
        if cells.dtype != object or set(map(type, values)) == {str}:  # True would pass for 1
            return _plain_series(name, [*values, None]).gather(codes)
    return _plain_series(name, cells.astype(object).where(cells.notna(), None).tolist())


def _plain_series(name: str, values: list[object]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {bytes}:
        return pl.Series(name, values, pl.Binary)
    if not kinds <= {str, int, float, bool}:
        values = list(map(_scalar, values))
    return plain_series(name, values)


def _scalar(value: object) -> object:
    """Turn any Python object into a number, a boolean or text. A collection is invalid."""
    if value is None or isinstance(value, bool | int | float):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if hasattr(value, "__len__") and not isinstance(value, str):
        return INVALID_CATEGORY
    return value.isoformat() if isinstance(value, date) else str(value)


def as_table(columns: Mapping[str, Any], schema: Mapping[str, Any], backend: Backend) -> Any:
    """Build a table of the caller's kind from columns and their narwhals types."""
    return nw.from_dict(columns, schema, backend=backend).to_native()
