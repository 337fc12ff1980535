"""Times as files spell them, which is more ways than a message may."""

from collections.abc import Sequence
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from streamdrift.core import times
from streamdrift.core.arrays import Ints
from streamdrift.errors import InputError
from streamdrift.inputs.files.cells import levels
from streamdrift.inputs.files.reading import DateOrder, Reading
from streamdrift.inputs.files.tables import Data, data_name, read_chunks

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"({'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(\d{4}|\d\d)\b"
_THREE_NUMBERS = rf"^(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}"
_ORDERS: dict[DateOrder, str] = {"dmy": "$3-$2-$1", "mdy": "$3-$1-$2", "ymd": "$1-$2-$3"}
_TO_YEAR_FIRST = [
    (r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", "$1-$2-$3"),
    (r"^(\d{4})(?:[-/年](\d\d?)月?|(\d\d)(?:\.0)?)$", "$1-$2$3-1"),
    (r"^(\d\d?)[-/.](\d{4})$", "$2-$1-1"),
    (rf"^(\d\d?)[-/. ]*{_MONTH}[-/, ]*{_YEAR}", "$3-$2-$1"),
    (rf"^{_MONTH}[- ](\d\d?)[-, ]+(\d{{4}})", "$3-$1-$2"),
    (rf"^{_MONTH}[-/ ]?{_YEAR}$", "$2-$1-1"),
    (r"^([0-6]\d-)", "20$1"),
    (r"^([7-9]\d-)", "19$1"),
    (r"^(\d{4}-\w+-\d\d?)[t:, ]+", "$1 "),
]
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_ISO = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_ISO_WITH_ZONE = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z")
_ZONED = r"^\d{4}-\d\d-\d\d.\d\d:\d\d:[0-5]\d[.\d]*(Z|[-+]\d\d:\d\d)$"
_EXCEL_EPOCH_DAY = 25569
_FIRST, _LAST = times.DAY * 365, times.DAY * 366 * 200  # beyond, as 9999-12-31, means "not set"


class AmbiguousDatesError(InputError):
    """Day and month cannot be told apart."""


def _parsed(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Milliseconds by the first format that fits. A time without a zone is read as if in UTC."""
    found = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    sample = text.drop_nulls().head(10)
    for each in sorted(formats, key=lambda each: _by_format(sample, each).null_count()):
        if (left := (found.is_null() & text.is_not_null()).arg_true()).is_empty():
            break
        found = found.scatter(left, _by_format(text.gather(left), each))
    return found.set(~found.is_between(_FIRST, _LAST).fill_null(True), None)


def _by_format(text: pl.Series, form: str) -> pl.Series:
    return text.str.to_datetime(form, time_unit="ms", strict=False).to_physical()


def _respelled(text: pl.Series, order: DateOrder) -> pl.Series:
    """Local times in any of the spellings, and Excel's serial days."""
    serials = text.set(~text.str.contains(r"^\d{5}(\.\d+)?$"), None).cast(pl.Float64, strict=False)
    seconds = ((serials - _EXCEL_EPOCH_DAY) * (times.DAY / times.SECOND)).round().cast(pl.Int64)
    text = text.str.to_lowercase().str.replace(_THREE_NUMBERS, _ORDERS[order])
    for pattern, replacement in _TO_YEAR_FIRST:
        text = text.str.replace(pattern, replacement)
    text = text.str.replace_many(_MONTHS, [str(month) for month in range(1, 13)])
    text = text.set(~text.str.contains(r"^\d{4}-\d\d?-\d\d?( |$)"), None)
    found = _parsed(text, [f"%Y-%m-%d{clock}" for clock in _CLOCKS])
    return found.fill_null(seconds.set(seconds < _FIRST // times.SECOND, None) * times.SECOND)


class Dates:
    """Reads one column, chunk by chunk.

    Whether 03/04 is in March or April is settled by the column's other values. If the chunk in hand
    has none that does, the data are read again to find one.
    """

    def __init__(self, data: Data, name: str, reading: Reading) -> None:
        self._place, self._declared = f"{data_name(data)}, column {name!r}", reading.date_order
        self._data, self._name, self._reading = data, name, reading
        self._orders = [reading.date_order] if reading.date_order else list(_ORDERS)

    def instants(self, cells: pl.Series, zone: ZoneInfo) -> Ints:
        """`times.instant` of each cell. polars takes the usual cases, for speed."""
        text = cells.cast(pl.String).str.strip_chars()
        fixed = _parsed(text.set(~text.str.contains(_ZONED), None), _ISO_WITH_ZONE)
        local = self._local(text.set(fixed.is_not_null(), None))
        placed = local.dt.replace_time_zone(zone.key, ambiguous="earliest", non_existent="null")
        found = fixed.fill_null(placed.to_physical())
        result = found.fill_null(times.UNREADABLE).to_numpy(writable=True)
        if found.has_nulls():
            left = found.is_null()
            rest = levels(local.filter(left).cast(pl.String).fill_null(text.filter(left)))
            read = np.array([times.instant(value, zone) for value in rest.values])
            result[left.to_numpy()] = np.where(read < _LAST, read, times.UNREADABLE)[rest.codes]
        return result

    def as_in_messages(self, cells: pl.Series) -> pl.Series:
        """Local times in ISO 8601, and the other cells as they are."""
        text = cells.cast(pl.String).str.strip_chars()
        return self._local(text).dt.strftime("%FT%T%.f").fill_null(text).alias(cells.name)

    def _local(self, text: pl.Series) -> pl.Series:
        found = _parsed(text.set(~text.str.contains(r"^\d{4}-\d\d-\d\d"), None), _ISO)
        if not (others := text.filter(found.is_null()).drop_nulls().unique()).is_empty():
            meanings = _respelled(others, self._order(others))
            found = found.fill_null(text.replace_strict(others, meanings, default=None))
        return found.cast(pl.Datetime("ms"))

    def _order(self, text: pl.Series) -> DateOrder:
        if self._declared or not (doubtful := self._narrow(text)):
            return self._orders[0]
        for chunk in read_chunks(self._data, self._reading):
            self._narrow(chunk[self._name].cast(pl.String))
            if len(self._orders) == 1:
                return self._orders[0]
        choices = " or ".join(f"--date-order {order}" for order in self._orders)
        raise AmbiguousDatesError(
            f"{self._place}: in {doubtful!r}, which is the day and which the month? No other date "
            f"shows it. Add {choices}."
        )

    def _narrow(self, text: pl.Series) -> str | None:
        """Drop the orders that these dates rule out. Return one that is still in doubt."""
        dates = text.str.strip_chars().str.extract(_THREE_NUMBERS, 0).drop_nulls().unique().sort()
        if dates.is_empty():
            return None
        read = pl.DataFrame({order: _respelled(dates, order) for order in _ORDERS})
        read = read.with_columns(text=dates).filter(
            pl.any_horizontal(pl.nth(0, 1, 2).is_not_null())
        )
        if not (orders := [order for order in self._orders if not read[order].has_nulls()]):
            odd = read.filter(pl.col(self._orders[0]).is_null())["text"][0]
            raise AmbiguousDatesError(
                f"{self._place}: its dates have day and month in different orders: see {odd!r}. "
                "Export the column again, as year-month-day."
            )
        self._orders = orders
        differing = read.filter(pl.min_horizontal(orders) != pl.max_horizontal(orders))
        return differing["text"][0] if differing.height else None
