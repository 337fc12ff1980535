"""What the dates in a file of outcomes say about the file itself."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Self

import numpy as np

from streamdrift.core.arrays import Ints
from streamdrift.core.history.periods import first_day, period_numbers
from streamdrift.core.times import DAY, day_start, local_days

_LONGEST_GAP = 35 * DAY
_MONTH_DAYS = 365.25 / 12


def known_until(times: Ints) -> int:
    """The latest date, but for a few that lie far beyond the rest: those are mistyped."""
    last = np.unique(times[times >= np.quantile(times, 0.99, method="lower")])
    return int(last[np.append(np.diff(last) > _LONGEST_GAP, True).argmax()])


@dataclass(frozen=True)
class Monthly:
    """Outcomes that are all dated on the first of a month, or all on the last.

    Ninety days would hold now two such dates and now four, so the horizon counts them instead.
    """

    months: int
    days_early: int  # 1 for the last day
    zone: tzinfo

    @classmethod
    def of(cls, times: Ints, horizon_days: int, zone: tzinfo) -> Self | None:
        days, months = np.unique(local_days(times, zone)[0]), round(horizon_days / _MONTH_DAYS)
        for early in (0, 1) if days.size >= 3 and months else ():
            month, month_before = (period_numbers(days + early - n, "month") for n in (0, 1))
            if (month != month_before).all():
                return cls(months, early, zone)
        return None

    def ends(self, times: Ints) -> Ints:
        """For each prediction, the end of the last such date within its horizon."""
        own = period_numbers(local_days(times, self.zone)[0] + self.days_early, "month")
        months, at = np.unique(own + self.months, return_inverse=True)
        after = (first_day(month, "month") + 1 - self.days_early for month in months.tolist())
        return np.array([day_start(day, self.zone) - 1 for day in after])[at]
