"""The terms on which a label counts for a prediction: the horizon, the grace, and absence."""

from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from typing import Self

import numpy as np

from streamdrift.core.outcomes.reporting import SLACK_DAYS, LabelDays, MonthlyReports
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.calendar import CalendarLength
from streamdrift.core.values.times import DAY, day_start, local_days

DEFAULT_HORIZON = CalendarLength(90)
DEFAULT_GRACE_DAYS = 14
DEFAULT_COHORT = CalendarLength(30)


@dataclass(frozen=True)
class OutcomePolicy:
    """Decides which labels count for a prediction, and how long to wait for them."""

    dated: bool = False  # whether labels are events in a loan's life, or each names one prediction
    horizon: CalendarLength = DEFAULT_HORIZON
    grace_days: int = DEFAULT_GRACE_DAYS
    complete_from_ms: int | None = None  # if set, no label means good from then on
    zone: tzinfo = UTC
    reports: MonthlyReports | None = None  # if set, the horizon counts these

    def fitted_to(self, labels: LabelDays) -> Self:
        """Return these terms as they apply to labels that are dated on those days."""
        by_month = self.dated and self.horizon.nearest_months > 0
        return replace(self, reports=MonthlyReports.detect(labels) if by_month else None)

    @property
    def max_wait_days(self) -> int:
        """The most days from a prediction to the last label that can decide its outcome."""
        months = CalendarLength(self.horizon.nearest_months, in_months=True)
        by_reports = months.max_days + 4 * SLACK_DAYS if self.reports else 0
        return max(self.horizon.max_days + self.grace_days, by_reports)

    @property
    def dated_horizon_days(self) -> int:
        """The horizon as far as it decides who is bad. Undated labels have decided that already."""
        return self.horizon.mean_days if self.dated else 0

    def horizon_ends(self, times: Ints) -> Ints:
        """Return, for each prediction's time, the last instant at which a default counts."""
        if not (self.horizon.in_months or self.reports):
            return times + self.horizon.count * DAY
        days, day_of_row = np.unique(local_days(times, self.zone)[0], return_inverse=True)
        ends = times + (self.horizon.after(days) - days)[day_of_row] * DAY
        report_ends = np.array([self.last_report_end(day) for day in days.tolist()], np.int64)
        return np.where(report_ends[day_of_row] > 0, report_ends[day_of_row], ends)

    def last_report_end(self, day: int) -> int:
        """Return the end of the last monthly report that counts for a day's predictions, or 0."""
        months = self.horizon.nearest_months
        last_day = self.reports.last_day_within(day, months) if self.reports else None
        return 0 if last_day is None else day_start(last_day + 1, self.zone) - 1
