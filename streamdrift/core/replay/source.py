"""A history as the monitor would have had it at one moment."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from streamdrift.core.drift.scans import BinnedPane
from streamdrift.core.drift.window import WindowPanes
from streamdrift.core.evaluation.model import Model
from streamdrift.core.evaluation.rows import NOT_JUDGED
from streamdrift.core.evaluation.source import PeriodTotals, SummarySource
from streamdrift.core.histogram.panes import PaneRange
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.outcomes.counts import OutcomeCounts, sum_outcomes
from streamdrift.core.outcomes.maturity import MaturedDay
from streamdrift.core.outcomes.predictions import IN_DEFAULT, UNLABELLED
from streamdrift.core.replay.history import EventHistory
from streamdrift.core.schema.scope import Period, RollingWindow
from streamdrift.core.values.times import HOUR

# Given a span and the positions of its first and last events, this returns its panes.
PaneLister = Callable[[PaneRange, int, int], tuple[BinnedPane, ...]]


class HistorySource(SummarySource):
    """The replay moves this source through time by setting its three public attributes."""

    def __init__(self, model: Model, history: EventHistory, matured: bool) -> None:
        """`matured` tells whether a row without an outcome is known to be old enough for one."""
        self._reference, self._history, self._matured = model.reference, history, matured
        self._day_outcomes = lru_cache(model.cohort_length.max_days + 1)(self._count_day)
        self.arrived = history.times.size  # how many events have come
        self.judged_days: Sequence[MaturedDay] = ()
        self.scanned: Mapping[RollingWindow, PaneLister] = {}

    @property
    def newest_ms(self) -> int:
        return int(self._history.times[self.arrived - 1])

    def period(self, period: Period) -> PeriodTotals:
        ends = [period.start_ms or 0, period.end_ms or 0]
        start, stop = self._history.times.searchsorted(ends).tolist()
        summary = self._history.summary(start, stop)
        return PeriodTotals(summary, self._outcomes(start, stop), self._matured)

    def summary(self, span: PaneRange) -> Summary:
        return self._history.summary(self._first_event(span), self.arrived)

    def timeline(self, window: RollingWindow, span: PaneRange) -> WindowPanes:
        list_panes = self.scanned.get(window)
        panes = list_panes(span, self._first_event(span), self.arrived) if list_panes else ()
        return WindowPanes(span, panes, span.first, version=self.arrived, scanned=bool(list_panes))

    def bare_dates(self, first_day: int) -> tuple[int, int]:
        start, before = int(self._history.days.searchsorted(first_day)), self._history.bare_before
        return int(before[self.arrived] - before[start]), self.arrived - start

    def events_by_hour(self, first: int, last: int) -> Mapping[int, int]:
        starts = self._history.times.searchsorted(np.arange(first, last + 2) * HOUR)
        return dict(enumerate(np.diff(np.minimum(starts, self.arrived)).tolist(), start=first))

    def matured_days(self) -> Sequence[MaturedDay]:
        return self.judged_days

    def outcomes(self, days: Sequence[MaturedDay]) -> OutcomeCounts:
        total = sum_outcomes(self._day_outcomes(each.day) for each in days)
        assert total  # every day that has matured has outcomes
        return total

    def days_with_outcomes(self) -> list[MaturedDay]:
        """List the days that have matured by the end of the history, with their coverage."""
        days, starts = np.unique(self._history.days, return_index=True)
        found = []
        spans = pairwise([*starts.tolist(), self._history.days.size])
        for day, span in zip(days.tolist(), spans, strict=True):
            codes = np.hstack([each.outcome_codes for each in self._history.pieces(*span)])
            if (codes != NOT_JUDGED).any():
                labelled = int((~np.isin(codes, (UNLABELLED, IN_DEFAULT, NOT_JUDGED))).sum())
                found.append(MaturedDay(day, 0, labelled, int((codes == UNLABELLED).sum()), 0))
        return found

    def _first_event(self, span: PaneRange) -> int:
        return min(int(self._history.times.searchsorted(span.start)), self.arrived)

    def _count_day(self, day: int) -> OutcomeCounts | None:
        return self._outcomes(*self._history.days.searchsorted([day, day + 1]).tolist())

    def _outcomes(self, start: int, stop: int) -> OutcomeCounts | None:
        pieces = self._history.pieces(start, stop)
        return sum_outcomes(each.outcomes(self._reference) for each in pieces)
