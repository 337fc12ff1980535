"""Recognise outcomes that are reported once a month or once a quarter.

Such outcomes are dated on the day of the report, and not on the day of the default. Ninety days
hold two, three or four month-ends, and can miss a quarter's end by a day, so for such a feed the
horizon counts monthly reports and not days.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Self

import numpy as np

from streamdrift.core.values.arrays import Ints, Mask
from streamdrift.core.values.calendar import month_numbers, month_starts
from streamdrift.core.values.times import local_days

SLACK_DAYS = 3  # weekends and holidays move a report this far from its usual day of the month
MAX_WORKING_DAYS_TO_OWN_REPORT = 2  # a report this soon after a score is about the same month
MIN_SHARE_ON_REPORT = 0.9  # of a month's labels, for the month to count as one report
MIN_BAD_LABELS = 10  # with fewer, the dates of the good labels are looked at too

_MIN_STRAY_LABELS = 3
_RECENT_DAYS = 400


@dataclass(frozen=True)
class LabelDays:
    """How many labels fall on each local day. The counts of a feed's pieces merge by addition."""

    bad: Counter[int] = field(default_factory=Counter)
    every: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, times: Ints, bad: Mask, zone: tzinfo) -> Self:
        def by_day(days: Ints) -> Counter[int]:
            distinct, counts = np.unique(days, return_counts=True)
            return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))

        days, _ = local_days(times, zone)
        return cls(by_day(days[bad]), by_day(days))

    @classmethod
    def join(cls, parts: Iterable[Self]) -> Self:
        total = cls()
        for part in parts:
            total.bad.update(part.bad)
            total.every.update(part.every)
        return total

    @property
    def usual_gap_days(self) -> int:
        """The gap between days with labels in which the feed has lately spent most of its time.

        A monthly delivery that takes three days has more short gaps than long ones, so the median
        is weighted by length. It is 0 until two days have labels.
        """
        days = np.array(sorted(self.every), np.int64)
        gaps = np.sort(np.diff(days[days >= days.max(initial=0) - _RECENT_DAYS]))
        return int(gaps[gaps.cumsum().searchsorted(gaps.sum() / 2)]) if gaps.size else 0


@dataclass(frozen=True)
class MonthlyReports:
    """The day of each month's report. Months are numbered as `month_numbers` does."""

    day_of_month: int  # from 0, the first; reports at a month's end are just before the next first
    usual_offset: int  # from that day, assumed for a month that has no report
    main_days: dict[int, int]  # by month, the day that has most of its report's labels
    last_days: dict[int, int]  # by month, the last day that has any of them
    irregular: frozenset[int]  # the months whose labels are spread over other days too

    @classmethod
    def detect(cls, labels: LabelDays) -> Self | None:
        """Return None unless, in most months, the labels lie around one day of the month.

        The defaults decide, because a feed may date repayments on the day that they were made.
        """
        by_day = labels.bad if labels.bad.total() >= MIN_BAD_LABELS else labels.every
        if not by_day:
            return None
        days, counts = np.array(sorted(by_day.items())).T

        def misfit(day_of_month: int) -> int:
            offsets = _nearest_report(days, day_of_month)[1]
            return int(counts @ np.minimum(np.abs(offsets), SLACK_DAYS + 1) ** 2)

        day_of_month = min(range(28), key=misfit)
        months, offsets = _nearest_report(days, day_of_month)
        on_report = np.abs(offsets) <= SLACK_DAYS

        main_days, last_days, irregular, regular_months = {}, {}, set(), 0
        for month in np.unique(months).tolist():
            report = np.flatnonzero((months == month) & on_report)
            total = counts[months == month].sum()
            if report.size:
                main_days[month] = int(days[report[counts[report].argmax()]])
                last_days[month] = int(days[report[-1]])
            if counts[report].sum() >= MIN_SHARE_ON_REPORT * total:
                regular_months += 1
            elif total - counts[report].sum() >= _MIN_STRAY_LABELS:
                irregular.add(month)

        # One day's labels may be a one-off load. At the turn of a month they are a first report.
        min_months = 3 if counts.sum() < MIN_BAD_LABELS else 1 if day_of_month == 0 else 2
        most_months = 2 * regular_months > np.unique(months).size
        most_labels = counts[on_report].sum() > 0.7 * counts.sum()
        if regular_months < min_months or not (most_months and most_labels):
            return None
        main_offsets = _nearest_report(np.array(list(main_days.values())), day_of_month)[1]
        return cls(
            day_of_month, int(main_offsets.min()), main_days, last_days, frozenset(irregular)
        )

    def last_day_within(self, day: int, reports: int) -> int | None:
        """Return the last day of the nth monthly report after a day, where n is `reports`.

        Loans are often scored on a month's last working day, and reported as of its last day or
        the next. That report closes the month of the score, so it is not one of the n.
        Return None if that month's outcomes were not reported together.
        """
        month = int(_nearest_report(np.array(day), self.day_of_month)[0])
        report_day = self.main_days.get(month, self._usual_day(month))
        working_days = np.busday_count(np.datetime64(day, "D"), np.datetime64(report_day, "D"))
        if working_days <= MAX_WORKING_DAYS_TO_OWN_REPORT:
            month += 1
        month += reports - 1
        if month in self.irregular:
            return None
        return self.last_days.get(month, self._usual_day(month))

    def _usual_day(self, month: int) -> int:
        return int(month_starts(np.array(month))) + self.day_of_month + self.usual_offset


def _nearest_report(days: Ints, day_of_month: int) -> tuple[Ints, Ints]:
    """For each day, return the month whose report day is nearest, and the days from that to it."""
    months = month_numbers(days - day_of_month + 15)
    return months, days - month_starts(months) - day_of_month
