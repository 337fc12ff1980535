"""Read times as files spell them, which is in more ways than a message may."""

from collections.abc import Sequence
from datetime import tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from streamdrift.core.values import times
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.parsing import BLANKS
from streamdrift.errors import InputError
from streamdrift.inputs.files.cells import levels
from streamdrift.inputs.files.options import DateOrder, ReadOptions
from streamdrift.inputs.files.quoting import shape_of
from streamdrift.inputs.files.tables import Data, data_name, read_chunks
from streamdrift.inputs.files.unreadable_times import UnreadableTimes

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"({'|'.join(_MONTHS)})[a-z]*\.?"
_YEAR = r"(\d{4}|\d\d)\b"
_THREE_NUMBERS = rf"^(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}"
_ORDERS: dict[DateOrder, str] = {"dmy": "$3-$2-$1", "mdy": "$3-$1-$2", "ymd": "$1-$2-$3"}
_QUARTER_STARTS = {"1": 1, "2": 4, "3": 7, "4": 10}
_TO_YEAR_FIRST = [
    (r" +", " "),
    (r"^q([1-4])[-/ ]?(\d{4})$", "${2}q$1"),
    *((rf"^(\d{{4}})[-/ ]?q{q}$", f"$1-{month}-1") for q, month in _QUARTER_STARTS.items()),
    (r"^(\d{4})m(\d\d?)$", "$1-$2-1"),
    (r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?", "$1-$2-$3"),
    (r"^(\d{4})(?:[-/年](\d\d?)月?|(\d\d)(?:\.0)?)$", "$1-$2$3-1"),
    (r"^(\d\d?)[-/.](\d{4})$", "$2-$1-1"),
    (rf"^(\d\d?)[-/. ]*{_MONTH}[-/, ]*{_YEAR}", "$3-$2-$1"),
    (rf"^{_MONTH}[- ](\d\d?)[-, ]+(\d{{4}})", "$3-$1-$2"),
    (rf"^{_MONTH}[-/ ]?{_YEAR}$", "$2-$1-1"),
    (r"^([0-6]\d-)", "20$1"),
    (r"^([7-9]\d-)", "19$1"),
    (r"^(\d{4}-\w+-\d\d?)[-t:, ]+", "$1 "),
    (r" (\d\d?)\.(\d\d)\.(\d\d)", " $1:$2:$3"),  # Oracle and Db2 put points in the clock
]
_CLOCKS = ("", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p")
_ISO = ("%Y-%m-%d", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_ISO_WITH_ZONE = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z")
_ZONED = r"^\d{4}-\d\d-\d\d.\d\d:\d\d:[0-5]\d[.\d]*(Z|[-+]\d\d:\d\d)$"
_CLOCK_AND_OFFSET = (
    r"(?i)([ T:]\d\d?[:.]\d\d[:.\d]*(?: ?[ap]m)?) ?"
    r"(?:(?:utc|gmt)?([-+])(\d\d):?(\d\d)?|(z|utc|gmt))$"
)
_EXCEL_EPOCH_DAY = 25569
# A date outside these limits, such as 9999-12-31, means "not set".
_MIN_TIME_MS = times.DAY * 365
_MAX_TIME_MS = times.DAY * 366 * 200


class AmbiguousDatesError(InputError):
    """Day and month cannot be told apart."""


def _parse_formats(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Return milliseconds by the first format that fits. A time without a zone counts as UTC."""
    found = pl.repeat(None, len(text), dtype=pl.Int64, eager=True)
    sample = text.drop_nulls().head(10)
    for each in sorted(formats, key=lambda each: _parse_format(sample, each).null_count()):
        left = (found.is_null() & text.is_not_null()).arg_true()
        if left.is_empty():
            break
        found = found.scatter(left, _parse_format(text.gather(left), each))
    return found.set(~found.is_between(_MIN_TIME_MS, _MAX_TIME_MS).fill_null(True), None)


def _parse_format(text: pl.Series, form: str) -> pl.Series:
    return text.str.to_datetime(form, time_unit="ms", strict=False).to_physical()


def _parse_spellings(text: pl.Series, order: DateOrder) -> pl.Series:
    """Read local times in any known spelling, or as Excel's serial days, into milliseconds."""
    serials = text.set(~text.str.contains(r"^\d{5}(\.\d+)?$"), None).cast(pl.Float64, strict=False)
    seconds = ((serials - _EXCEL_EPOCH_DAY) * (times.DAY / times.SECOND)).round().cast(pl.Int64)
    text = text.str.to_lowercase().str.replace(_THREE_NUMBERS, _ORDERS[order])
    for pattern, replacement in _TO_YEAR_FIRST:
        text = text.str.replace(pattern, replacement)
    text = text.str.replace_many(_MONTHS, [str(month) for month in range(1, 13)])
    text = text.set(~text.str.contains(r"^\d{4}-\d\d?-\d\d?( |$)"), None)
    found = _parse_formats(text, [f"%Y-%m-%d{clock}" for clock in _CLOCKS])
    return found.fill_null(seconds.set(seconds < _MIN_TIME_MS // times.SECOND, None) * times.SECOND)


def utc_offsets(text: pl.Series) -> pl.Series:
    """Return the offset from UTC that ends each time, in milliseconds, or null if it has none."""
    _, sign, hours, minutes, utc = text.str.extract_groups(_CLOCK_AND_OFFSET).struct.unnest()
    size = hours.cast(pl.Int64) * times.HOUR + minutes.cast(pl.Int64).fill_null(0) * times.MINUTE
    return size.zip_with(sign.eq_missing("+"), -size).set(utc.is_not_null(), 0)


def _in_zone(local: pl.Series, zone: tzinfo) -> pl.Series:
    """Turn local times into instants. Those that polars cannot place in the zone are null."""
    if not isinstance(zone, ZoneInfo):
        return local.to_physical().clear(len(local))
    placed = local.dt.replace_time_zone(zone.key, ambiguous="earliest", non_existent="null")
    return placed.to_physical()


class DateReader:
    """Reads one column of times, chunk by chunk.

    Whether 03/04 is in March or April is settled by the column's other values. If the chunk in hand
    has none that does, the data are read again to find one.
    """

    def __init__(self, data: Data, name: str, read_options: ReadOptions) -> None:
        self._place, self._declared = f"{data_name(data)}, column {name!r}", read_options.date_order
        self._data, self._name, self._read_options = data, name, read_options
        self._orders = [read_options.date_order] if read_options.date_order else list(_ORDERS)
        self._rows_written = 0

    def instants(self, cells: pl.Series, zone: tzinfo) -> Ints:
        """Return `times.instant` of each cell, in shape (rows,). polars does the usual cases."""
        text = cells.cast(pl.String).str.strip_chars()
        absolute = _parse_formats(text.set(~text.str.contains(_ZONED), None), _ISO_WITH_ZONE)
        local, other_absolute = self._read(text.set(absolute.is_not_null(), None))
        found = absolute.fill_null(other_absolute).fill_null(_in_zone(local, zone))
        result = found.fill_null(times.UNREADABLE_TIME).to_numpy(writable=True)
        if found.has_nulls():
            left = found.is_null()
            rest = levels(local.filter(left).cast(pl.String).fill_null(text.filter(left)))
            read = np.array([times.instant(value, zone) for value in rest.values])
            read[read >= _MAX_TIME_MS] = times.UNREADABLE_TIME
            result[left.to_numpy()] = read[rest.codes]
        return result

    def as_in_messages(self, cells: pl.Series) -> pl.Series:
        """Write the times in ISO 8601. Epochs and unreadable cells stay as they are."""
        text = cells.cast(pl.String).str.strip_chars()
        filled = (~text.is_in(BLANKS)).arg_true().head(1000)
        if len(filled) >= 10:
            instants = self.instants(text.gather(filled), ZoneInfo("UTC"))
            positions = filled.filter(instants == times.UNREADABLE_TIME)
            unreadable = UnreadableTimes()
            unreadable.add(text.gather(positions), self._rows_written + positions.to_numpy() + 1)
            unreadable.refuse_majority(data_name(self._data), self._name, len(filled))
        self._rows_written += len(cells)
        local, absolute = self._read(text.set(text.str.contains(_ZONED).fill_null(False), None))
        in_utc = absolute.cast(pl.Datetime("ms")).dt.strftime("%FT%T%.fZ")
        return local.dt.strftime("%FT%T%.f").fill_null(in_utc).fill_null(text).alias(cells.name)

    def _read(self, text: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return the local times, and the instants of the cells that state their offset."""
        local = _parse_formats(text.set(~text.str.contains(r"^\d{4}-\d\d-\d\d"), None), _ISO)
        absolute = local.clear(len(local))
        others = text.filter(local.is_null()).drop_nulls().unique()
        if not others.is_empty():
            clocks, offsets = others.str.replace(_CLOCK_AND_OFFSET, "$1"), utc_offsets(others)
            parsed = _parse_spellings(clocks, self._order(clocks))
            absolute = text.replace_strict(others, parsed - offsets, default=None)
            parsed = parsed.set(offsets.is_not_null(), None)
            local = local.fill_null(text.replace_strict(others, parsed, default=None))
        return local.cast(pl.Datetime("ms")), absolute

    def _order(self, text: pl.Series) -> DateOrder:
        """Return the order of day, month and year, or refuse dates that do not show it."""
        ambiguous = None if self._declared else self._rule_out_orders(text)
        if not ambiguous:
            return self._orders[0]
        for chunk in read_chunks(self._data, self._read_options):
            self._rule_out_orders(chunk[self._name].cast(pl.String))
            if len(self._orders) == 1:
                return self._orders[0]
        choices = " or ".join(f"--date-order {order}" for order in self._orders)
        raise AmbiguousDatesError(
            f"{self._place}: in dates of the shape {shape_of(ambiguous)!r}, which is the day and "
            f"which the month? No date shows it. Add {choices}."
        )

    def _rule_out_orders(self, text: pl.Series) -> str | None:
        """Drop the orders that these dates rule out. Return one that is still in doubt."""
        dates = text.str.strip_chars().str.extract(_THREE_NUMBERS, 0).drop_nulls().unique().sort()
        if dates.is_empty():
            return None
        read = pl.DataFrame({order: _parse_spellings(dates, order) for order in _ORDERS})
        read = read.with_columns(text=dates).filter(
            pl.any_horizontal(pl.nth(0, 1, 2).is_not_null())
        )
        orders = [order for order in self._orders if not read[order].has_nulls()]
        if not orders:
            odd = read.filter(pl.col(self._orders[0]).is_null())["text"][0]
            raise AmbiguousDatesError(
                f"{self._place}: its dates of the shape {shape_of(odd)!r} have day and month in "
                "different orders. Export the column again, as year-month-day."
            )
        self._orders = orders
        differing = read.filter(pl.min_horizontal(orders) != pl.max_horizontal(orders))
        return differing["text"][0] if differing.height else None
