"""Calendar arithmetic on day numbers, which count dates from 1970-01-01."""

import re
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from streamdrift.core.values.arrays import Ints

Unit = Literal["day", "week", "month", "quarter", "year"]

MEAN_MONTH_DAYS = 365.25 / 12
MAX_DAYS = 9999
MAX_MONTHS = 240

_MONTHS = {"month": 1, "quarter": 3, "year": 12}


def month_numbers(days: Ints) -> Ints:
    """Return the month of each day, counted from January 1970."""
    return days.astype("M8[D]").astype("M8[M]").astype(np.int64)


def month_starts(months: Ints) -> Ints:
    """Return the first day of each month."""
    return months.astype("M8[M]").astype("M8[D]").astype(np.int64)


def period_numbers(days: Ints, unit: Unit) -> Ints:
    """Return the period of each day, counted from 1970. Weeks begin on Monday."""
    if unit in _MONTHS:
        return month_numbers(days) // _MONTHS[unit]
    return days if unit == "day" else (days + 3) // 7  # day 0 was a Thursday


def first_day(number: int, unit: Unit) -> int:
    """Return the first day of the period that `period_numbers` gives that number."""
    if unit in _MONTHS:
        return int(month_starts(np.array(number * _MONTHS[unit])))
    return number if unit == "day" else number * 7 - 3


def add_months(days: Ints, months: int) -> Ints:
    """Move each day by whole months. A month's last day stays a last day, as in loan schedules."""
    month = month_numbers(days)
    same_date = month_starts(month + months) + days - month_starts(month)
    last_day = month_starts(month + months + 1) - 1
    was_last_day = days == month_starts(month + 1) - 1
    return np.where(was_last_day, last_day, np.minimum(same_date, last_day))


@dataclass(frozen=True)
class CalendarLength:
    """A number of days, or a number of calendar months."""

    count: int
    in_months: bool = False

    @classmethod
    def parse(cls, value: object) -> Self:
        parts = re.fullmatch(r"([0-9]{1,9}) ?(d|mo)", str(value).lower())
        if not parts:
            raise ValueError(
                f"{value!r} is not a number of days or months. Write, for example, 90d or 3mo"
            )
        count, in_months = int(parts[1]), parts[2] == "mo"
        if count == 0:
            raise ValueError("must be at least 1d")
        if count > (MAX_MONTHS if in_months else MAX_DAYS):
            raise ValueError(f"must be at most {MAX_DAYS}d or {MAX_MONTHS}mo")
        return cls(count, in_months)

    def __str__(self) -> str:
        unit = "month" if self.in_months else "day"
        return f"{self.count} {unit}s" if self.count > 1 else f"{self.count} {unit}"

    @property
    def mean_days(self) -> int:
        return round(self.count * MEAN_MONTH_DAYS) if self.in_months else self.count

    @property
    def max_days(self) -> int:
        """The most days that it can span, wherever in the calendar it starts."""
        starts = month_starts(np.arange(48))  # four years hold every case, a leap day included
        return int((self.after(starts) - starts).max())

    @property
    def nearest_months(self) -> int:
        return self.count if self.in_months else round(self.count / MEAN_MONTH_DAYS)

    def after(self, days: Ints) -> Ints:
        return add_months(days, self.count) if self.in_months else days + self.count

    def before(self, days: Ints) -> Ints:
        return add_months(days, -self.count) if self.in_months else days - self.count
