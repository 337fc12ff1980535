"""Read event times, check them against Kafka's timestamps, and turn them into local dates.

An instant is a number of milliseconds since 1970, and a day is a number of dates since 1970-01-01.
"""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, tzinfo
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np

from streamdrift.core.values.arrays import Ints, Mask

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

# Neither can be an instant that is accepted. Kafka, too, marks an absent timestamp with -1.
ABSENT_TIME = -1
UNREADABLE_TIME = -2

MAX_CLOCK_SKEW_MS = 5 * MINUTE
MAX_ZONE_OFFSET_MS = 14 * HOUR
LOCAL_TIME_ADVICE = (
    "Event times run ahead of Kafka's timestamps, which are used instead. If they are local "
    "times, set the model's `timezone`; otherwise check the producer's clock."
)

_EPOCH_DAY = date(1970, 1, 1).toordinal()
_year_first = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?(?:[ T]+(\d\d?)(:.*))?").fullmatch
_digits = re.compile(r"\d{8,19}(\.\d+)?").fullmatch


def instant(value: object, zone: tzinfo) -> int:
    """Read ISO 8601, another year-first date, or an epoch from seconds to nanoseconds."""
    if isinstance(value, str):
        text = value.strip()
        if digits := _digits(text):
            return _from_number(float(text) if digits[1] else int(text), zone)
        return _from_text(text, zone)
    if isinstance(value, int | float):
        return _from_number(value, zone)
    return UNREADABLE_TIME


def instants(values: Sequence[Any], zone: tzinfo) -> Ints:
    """Apply `instant` to each scalar value."""
    with suppress(LookupError, TypeError, ValueError):  # as a rule, all are plain ISO 8601
        if set(map(itemgetter(4), values)) == {"-"}:  # or digits alone might pass for it
            moments = map(datetime.fromisoformat, values)
            return np.fromiter(map(_from_moment, moments, repeat(zone)), np.int64, len(values))
    read = {value: instant(value, zone) for value in set(values)}
    return np.fromiter(map(read.__getitem__, values), np.int64, len(values))


def _from_number(epoch: float, zone: tzinfo) -> int:
    """Read a date written as digits, or an epoch.

    From 1973 to 5138 the four units of an epoch do not overlap, so the size tells the unit.
    """
    if not 1e7 <= epoch < 1e20:
        return UNREADABLE_TIME
    if epoch < 1e8:
        return _from_text(str(int(epoch)), zone)  # 20180501
    if 1971e8 <= epoch < 2100e8 or 1971e10 <= epoch < 2100e10:  # as epochs, 1976 or the 2600s
        digits = str(int(epoch))  # 201805011630, with or without seconds
        return _from_text(f"{digits[:8]}T{digits[8:]}", zone)
    if epoch < 1e11:
        return int(epoch * SECOND)
    if epoch < 1e14:
        return int(epoch)
    return int(epoch) // (1000 if epoch < 1e17 else 1_000_000)


def _from_text(text: str, zone: tzinfo) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        parts = _year_first(re.sub(" ?(UTC|GMT)$", "Z", text))
        if not parts:
            return UNREADABLE_TIME
        year, month, day, hour, rest = parts.groups("")
        try:
            moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:0>2}{rest}")
        except ValueError:
            return UNREADABLE_TIME
    return _from_moment(moment, zone)


def _from_moment(moment: datetime, zone: tzinfo) -> int:
    if moment.year < 1971:  # 0001-01-01 and 1970-01-01 are how systems say "not set"
        return UNREADABLE_TIME
    if moment.tzinfo is None:
        moment = datetime.combine(moment, moment.time(), zone)
    return round(moment.timestamp() * 1e6) // 1000


@dataclass(frozen=True)
class ResolvedTimes:
    """Each event's time, and what was wrong with it. Every array has shape (events,)."""

    times: Ints
    corrected: Mask  # a little ahead of Kafka's timestamp, which is used instead
    unreadable: Mask
    future: Mask  # further ahead than any time zone could explain


def trusted_timestamps(timestamps: Ints, now: int) -> Ints:
    """Replace by `now` the Kafka timestamps that are absent or in the future."""
    return np.where((timestamps < 0) | (timestamps > now + MAX_CLOCK_SKEW_MS), now, timestamps)


def resolve_event_times(stated: Ints, timestamps: Ints, now: int) -> ResolvedTimes:
    """Choose each event's time from its own field and Kafka's timestamp.

    Windows end at the newest event, so one time from the future would empty them all. A
    producer's clock sets Kafka's timestamp, which is therefore itself checked against ours.
    """
    timestamps = np.where(timestamps < 0, now, timestamps)
    trusted = trusted_timestamps(timestamps, now)
    times = np.where(stated == ABSENT_TIME, timestamps, stated)
    ahead = times - trusted
    future = (ahead > MAX_ZONE_OFFSET_MS) & (stated != ABSENT_TIME)
    corrected = (ahead > MAX_CLOCK_SKEW_MS) & ~future
    return ResolvedTimes(
        np.where(corrected, trusted, times), corrected, stated == UNREADABLE_TIME, future
    )


def date_of(day: int) -> date:
    return date.fromordinal(day + _EPOCH_DAY)


def day_of(when: date) -> int:
    return when.toordinal() - _EPOCH_DAY


def day_start(day: int, zone: tzinfo) -> int:
    """Return the instant at which a local date begins."""
    midnight = datetime.combine(date_of(day), time(), zone)
    return int(midnight.timestamp()) * SECOND


def local_days(times: Ints, zone: tzinfo) -> tuple[Ints, Mask]:
    """Return each instant's local date, and whether it is that date's very first moment.

    A local date is within one day of the UTC date, so only those few midnights are computed.
    """
    utc_days = times // DAY
    starts_a_run = np.diff(utc_days, prepend=utc_days[:1] - 1) != 0  # leaves less to sort
    utc_days = np.unique(utc_days[starts_a_run])
    days = np.unique(utc_days[:, None] + np.arange(-1, 2))
    starts = np.array([day_start(day, zone) for day in days.tolist()])
    at = np.searchsorted(starts, times, side="right") - 1
    return days[at], starts[at] == times


def local_day(moment: int, zone: tzinfo) -> int:
    return int(local_days(np.array([moment]), zone)[0][0])


def time_outside(weekdays: Collection[int], start: int, end: int, zone: tzinfo) -> int:
    """Return the milliseconds of a period that are not on those local weekdays. Monday is 0."""
    if end <= start or not weekdays:
        return max(0, end - start)
    first, last = local_days(np.array([start, end]), zone)[0].tolist()
    return sum(
        min(end, day_start(day + 1, zone)) - max(start, day_start(day, zone))
        for day in range(first, last + 1)
        if date_of(day).weekday() not in weekdays
    )
