"""Reduce the many column types of a typed table to the few that the value rules know."""

import json
import os
import re
import string
from collections.abc import Iterable
from typing import Any

import polars as pl

from streamdrift.core.values import parsing
from streamdrift.inputs.files.options import ReadOptions

# Without this, polars panics on a column whose zone is an offset such as +05:30. With it, the zone
# is only carried as text: `_printable_times` moves the column to UTC before anything uses it.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")

# How SPSS, Stata and SAS write a missing value in an export.
_MISSING_CODES = ["#NULL!", "._", *(f".{letter}" for letter in string.ascii_letters)]
_KEPT_TYPES = (pl.Float64, pl.Boolean, pl.Null)
_MAX_DAYS = 10_000 * 366  # from 1970

# By pandas' frequency: how long a period is, and when period 0 starts, from 1970-01-01.
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_PERIODS = {
    **{name: (unit, "0d") for name, unit in (("D", "d"), ("M", "mo"), ("H", "h"), ("MIN", "m"))},
    **{f"W-{day}": ("w", f"{at - 10}d") for at, day in enumerate(_WEEKDAYS)},
    **{
        f"{name}-{month}": (unit, f"{at - 11}mo")
        for name, unit in (("Q", "q"), ("Y", "y"), ("A", "y"))
        for at, month in enumerate(_MONTHS)
    },
}


def plain_table(chunk: pl.DataFrame, read_options: ReadOptions) -> pl.DataFrame:
    """Return the chunk with only numbers, booleans, times, text and categories in it."""
    return without_missing_codes(
        pl.DataFrame([_plain_cells(cells, read_options) for cells in chunk])
    )


def without_missing_codes(chunk: pl.DataFrame) -> pl.DataFrame:
    """Replace the missing-value codes of statistical packages, such as `.a`, with nulls."""
    coded = [cells for cells in chunk if _may_hold_missing_codes(cells)]
    if not coded:
        return chunk
    return chunk.with_columns(
        pl.when(~cells.cast(pl.String).is_in(_MISSING_CODES)).then(cells).alias(cells.name)
        for cells in coded
    )


def _may_hold_missing_codes(cells: pl.Series) -> bool:
    if isinstance(cells.dtype, pl.Enum):
        return cells.dtype.categories.is_in(_MISSING_CODES).any()
    if cells.dtype == pl.String:  # two prefix tests are several times quicker than a look-up
        return cells.str.starts_with(".").any() or cells.str.starts_with("#").any()
    return cells.dtype == pl.Categorical


def holds_categories(cells: pl.Series) -> bool:
    """Tell whether the column's own type says that its values are categories."""
    return cells.dtype in (pl.Categorical, pl.Enum)


def with_categories(chunk: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Type these columns as categories. polars drops that type from a column of numbers."""
    wanted = set(names)
    numeric = [cells for cells in chunk if cells.name in wanted and cells.dtype.is_numeric()]
    return chunk.with_columns(cells.cast(pl.String).cast(pl.Categorical) for cells in numeric)


def from_arrow(table: Any) -> pl.DataFrame:
    """Convert an Arrow table or record batch. Its dictionary columns stay categories."""
    encoded = [field.name for field in table.schema if hasattr(field.type, "index_type")]
    return with_categories(pl.DataFrame(table), encoded)


def _plain_cells(cells: pl.Series, read_options: ReadOptions) -> pl.Series:
    """Convert one column. Lists and objects become invalid values, and durations seconds."""
    kind = cells.dtype
    if isinstance(kind, pl.BaseExtension):
        return _plain_cells(_stored_cells(cells, kind), read_options)
    if kind == pl.Binary:
        return _decoded(cells, read_options)
    if kind.is_nested() or kind == pl.Object:
        return cells.is_null().replace_strict({True: None, False: parsing.INVALID_CATEGORY})
    if kind in (pl.Float16, pl.Float32):
        if kind == pl.Float32 and (cells.drop_nans().abs() >= 2**24).all():
            return cells  # whole numbers; if they are ids, this type shows that they are rounded
        return cells.cast(pl.String).cast(pl.Float64)  # 0.1, as a CSV export would show it
    if kind == pl.Duration:
        return cells.dt.total_seconds(fractional=True)
    if kind in (pl.Date, pl.Datetime):
        return _printable_times(cells)
    if kind.is_integer() or kind in _KEPT_TYPES or holds_categories(cells):
        return cells
    return cells.cast(pl.String)


def _printable_times(cells: pl.Series) -> pl.Series:
    """Move times with a zone to UTC, and blank any beyond the calendar. polars panics on those."""
    kind = cells.dtype
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        cells = cells.to_physical().cast(pl.Datetime(kind.time_unit, "UTC"))
    far = cells.cast(pl.Date, strict=False).to_physical().abs().fill_null(2**30) > _MAX_DAYS
    return cells.set(far, None) if far.any() else cells


def _stored_cells(cells: pl.Series, kind: pl.BaseExtension) -> pl.Series:
    """Unwrap an Arrow extension type. pandas stores a period as a count of periods since 1970."""
    stored = cells.ext.storage()
    if kind.ext_name() != "pandas.period":
        return stored
    frequency = re.sub(r"^\d+", "", json.loads(kind.ext_metadata() or "{}").get("freq", ""))
    if frequency.upper() not in _PERIODS:
        return stored
    unit, start = _PERIODS[frequency.upper()]
    return counted_from(pl.datetime(1970, 1, 1).dt.offset_by(start), stored, unit)


def counted_from(origin: pl.Expr, counts: pl.Series, unit: str) -> pl.Series:
    """Turn counts of a polars unit of time, such as "mo", into the times that they stand for."""
    lengths = counts.cast(pl.Int64, strict=False).cast(pl.String) + unit
    found = pl.select(origin.dt.offset_by(pl.lit(lengths)).alias(counts.name)).to_series()
    return found if unit in ("h", "m", "ms") else found.cast(pl.Date)


def _decoded(cells: pl.Series, read_options: ReadOptions) -> pl.Series:
    """Read bytes as text. Bytes that are not text are escaped, so that binary ids stay distinct."""
    distinct = cells.unique().drop_nulls()
    texts = [each.decode(read_options.encoding, "backslashreplace") for each in distinct]
    if any("\\x" in text for text in texts):
        read_options.note(
            f"{cells.name!r} holds bytes that are not {read_options.encoding} text. "
            "If they are text, name their encoding with --encoding."
        )
    decoded = pl.Series(texts, dtype=pl.String)
    return cells.replace_strict(distinct, decoded, default=None, return_dtype=pl.String)
