"""Where an evaluation gets its counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamdrift.core.drift.window import WindowPanes
from streamdrift.core.histogram.panes import PaneRange
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.maturity import MaturedDay
from streamdrift.core.schema.scope import Period, RollingWindow


@dataclass(frozen=True)
class PeriodTotals:
    """One period's events, and the outcomes of as many of them as have one."""

    summary: Summary
    outcomes: OutcomeCounts | None = None
    matured: bool = True  # False if outcomes may be missing only because they take longer
    outcome_span: tuple[int, int] | None = None  # start and end, if not those of the whole period


class SummarySource:
    """A model's events and outcomes as they stand at one moment.

    This base class is a source without any. The state database's source has every method, and a
    file's sources have those that their scopes need.
    """

    @property
    def newest_ms(self) -> int | None:
        """The newest event's time, or None before the first."""
        return None

    # For periods.

    def period(self, period: Period) -> PeriodTotals:
        raise NotImplementedError

    # For rolling windows, once there is an event.

    def summary(self, span: PaneRange) -> Summary:
        """Add up the panes in a span."""
        raise NotImplementedError

    def timeline(self, window: RollingWindow, span: PaneRange) -> WindowPanes:
        """Describe a window's panes one by one, for the scans and the trend."""
        raise NotImplementedError

    def bare_dates(self, first_day: int) -> tuple[int, int]:
        """Return how many events since a day have a bare date, and how many there are in all."""
        raise NotImplementedError

    def events_by_hour(self, first: int, last: int) -> Mapping[int, int]:
        """Count the events of each hour in a range. Return nothing if the hours are not kept."""
        raise NotImplementedError

    # For the rolling cohort.

    def matured_days(self) -> Sequence[MaturedDay]:
        """List the days whose outcomes are ready to be judged, in order."""
        return ()

    def outcomes(self, days: Sequence[MaturedDay]) -> OutcomeCounts:
        """Add up the outcomes of some of those days."""
        raise NotImplementedError


class CountedPeriods(SummarySource):
    """Periods that were counted in one pass over a file."""

    def __init__(self, totals: Mapping[Period, PeriodTotals]) -> None:
        self._totals = totals

    def period(self, period: Period) -> PeriodTotals:
        return self._totals[period]
