"""Find the time zone that a table's column of times carries, in its type or in its text."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta, timezone, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from streamdrift.core.baseline.options import fold, match_column
from streamdrift.core.values.times import MAX_ZONE_OFFSET_MS
from streamdrift.errors import InputError, parsed
from streamdrift.inputs.files.columnar import schema_of
from streamdrift.inputs.files.dates import utc_offsets
from streamdrift.inputs.files.folders import parts_of
from streamdrift.inputs.files.formats import open_data
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.tables import Data, read_chunks

_OPENING_BYTES = 1 << 20
_MAX_SAMPLE_ROWS = 1000
_OFFSET_AFTER_CLOCK = r"(?i)\d[:.]\d\d(\.\d+)? ?([ap]m ?)?(utc|gmt)?[-+](0[1-9]|1\d)"


def own_zone(
    data: Data, time: str | None, read_options: ReadOptions | None = None
) -> tzinfo | None:
    """Return the zone in the time column's type, or the one offset that its text carries.

    Of several typed files, the first decides.
    """
    if not time:
        return None
    read_options = read_options or ReadOptions()
    if isinstance(data, pl.DataFrame):
        schema = data.schema
    elif all(path.is_file() or path.is_dir() for path in data):
        schema = _schema(data[0], time, read_options.encoding)
    else:
        return None  # a pipe can be read only once
    name = match_column(time, schema.names())
    if name is None:
        return None
    if schema[name] in (pl.String, pl.Categorical, pl.Enum):
        with suppress(InputError):  # the rows are read next, and the fault is reported then
            return _single_offset(data, name, read_options)
    zone = getattr(schema[name], "time_zone", None)
    return parsed(f"The time zone of {name!r}", _named_zone, zone) if zone else None


def _schema(path: Path, time: str, encoding: str) -> pl.Schema:
    """Return a file's column types. A text file has a time column only if it shows an offset.

    That look at its opening spares most text files a second reading.
    """
    with open_data(parts_of(path)[0] if path.is_dir() else path) as file:
        if file.format not in ("csv", "json"):
            return schema_of(file)
        opening = file.content.read(_OPENING_BYTES).decode(encoding, "ignore")
    has_offsets = pl.Series([opening]).str.contains(_OFFSET_AFTER_CLOCK).any()
    return pl.Schema({time: pl.String} if has_offsets else {})


def _single_offset(data: Data, time: str, read_options: ReadOptions) -> tzinfo | None:
    """Return the column's offset if most cells state it, none states another and it is not UTC."""
    read_options = replace(read_options, needed=lambda name: fold(name) == fold(time))
    found: set[int] = set()
    for chunk in read_chunks(data, read_options):
        name = match_column(time, chunk.columns)
        if name is None:
            return None
        text = chunk[name].drop_nulls().cast(pl.String).str.strip_chars()
        sample = utc_offsets(text.head(_MAX_SAMPLE_ROWS))
        if sample.null_count() > sample.count():
            return None
        found.update(utc_offsets(text.unique()).drop_nulls().unique())
        if len(found) > 1 or not all(0 < abs(offset) <= MAX_ZONE_OFFSET_MS for offset in found):
            return None
    return timezone(timedelta(milliseconds=found.pop())) if found else None


def _named_zone(name: str) -> tzinfo | None:
    """Read an Arrow zone: a name from the time zone database, or an offset such as +05:30."""
    if re.match(r"[-+]\d", name):
        return datetime.strptime(name, "%z").tzinfo
    return ZoneInfo(name.removeprefix("dateutil/"))
