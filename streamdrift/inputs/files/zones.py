"""Find the time zone that a table's column of times carries."""

import re
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

import polars as pl

from streamdrift.core.baseline.options import match_column
from streamdrift.errors import parsed
from streamdrift.inputs.files.columnar import schema_of
from streamdrift.inputs.files.folders import parts_of
from streamdrift.inputs.files.formats import open_data
from streamdrift.inputs.files.tables import Data


def own_zone(data: Data, time: str | None) -> tzinfo | None:
    """Return the zone in the type of the time column. Of several files, the first decides."""
    if not time:
        return None
    schema = _schema(data)
    name = match_column(time, schema.names())
    zone = getattr(schema[name], "time_zone", None) if name else None
    return parsed(f"The time zone of {name!r}", _named_zone, zone) if zone else None


def _schema(data: Data) -> pl.Schema:
    if isinstance(data, pl.DataFrame):
        return data.schema
    first = parts_of(data[0])[0] if data[0].is_dir() else data[0]
    if not first.is_file():  # a pipe can be read only once
        return pl.Schema()
    with open_data(first) as file:
        return schema_of(file)


def _named_zone(name: str) -> tzinfo | None:
    """Arrow's zones are names from the time zone database, or offsets such as +05:30."""
    if re.match(r"[-+]\d", name):
        return datetime.strptime(name, "%z").tzinfo
    return ZoneInfo(name.removeprefix("dateutil/"))
