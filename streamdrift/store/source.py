"""Supply an evaluation with panes and outcomes from the state database."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Generic, TypeVar

from streamdrift.core.drift.scans import TREND_WINDOWS, BinnedPane
from streamdrift.core.drift.window import WindowPanes
from streamdrift.core.evaluation.model import Model
from streamdrift.core.evaluation.source import PeriodTotals, SummarySource
from streamdrift.core.histogram.panes import PaneRange
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.outcomes.counts import OutcomeCounts, sum_outcomes
from streamdrift.core.outcomes.maturity import MaturedDay, judged_days
from streamdrift.core.schema.scope import Period, RollingWindow
from streamdrift.core.values.times import DAY, HOUR, day_start, local_day
from streamdrift.store.panes import PaneReader

BLOCK_PANES = 12

T = TypeVar("T")


class _RefreshCache(Generic[T]):
    """Holds what one refresh used, for the next. Whatever that one does not use is dropped."""

    def __init__(self) -> None:
        self._used: dict[Hashable, T] = {}
        self._earlier: dict[Hashable, T] = {}

    def get(self, key: Hashable, make: Callable[..., T], *arguments: object) -> T:
        """Return the value for the key, calling `make` only if neither refresh has it."""
        if key not in self._used:
            self._used[key] = self._earlier.pop(key) if key in self._earlier else make(*arguments)
        return self._used[key]

    def end_refresh(self) -> None:
        self._earlier, self._used = self._used, {}


class PaneCache:
    """Keeps the sums of blocks of panes, and each pane's bins, from one refresh to the next.

    Keys include the panes' versions, so a refresh reads only what changed: as a rule the newest
    pane, and now and then the block at either end of a window.
    """

    def __init__(self) -> None:
        self.blocks = _RefreshCache[Summary]()
        self.binned_panes = _RefreshCache[BinnedPane]()

    def end_refresh(self) -> None:
        self.blocks.end_refresh()
        self.binned_panes.end_refresh()


class StoredSource(SummarySource):
    """One model's stored panes and outcomes, within one read transaction."""

    def __init__(
        self, model: Model, reader: PaneReader, clock_ms: int, cache: PaneCache | None = None
    ) -> None:
        self._model, self._reader, self._clock_ms = model, reader, clock_ms
        self._cache = cache or PaneCache()
        self._two_days: dict[int, Summary] = {}  # by first day; every window asks for the same

    @property
    def newest_ms(self) -> int | None:
        return self._reader.progress.newest_ms if self._reader.progress else None

    def period(self, period: Period) -> PeriodTotals:
        zone = self._model.zone
        first = local_day(period.start_ms or 0, zone)
        last = local_day((period.end_ms or 0) - 1, zone)
        empty = self._model.reference.layout.empty()
        summary = sum(self._reader.summaries(DAY, first, last), empty)
        stored = self._reader.outcomes(first, last)
        days = {day: outcomes for day, outcomes in stored if day in self._judged_dates}
        if not days:
            return PeriodTotals(summary)
        span = day_start(min(days), zone), day_start(max(days) + 1, zone)
        return PeriodTotals(summary, sum_outcomes(days.values()), outcome_span=span)

    def summary(self, span: PaneRange) -> Summary:
        return self._add_up(span.size_ms, span.first, span.last)

    def timeline(self, window: RollingWindow, span: PaneRange) -> WindowPanes:
        size_ms, trend_panes = span.size_ms, TREND_WINDOWS * (span.last - span.first + 1)
        oldest = max(self._oldest_kept[size_ms], span.first - trend_panes)
        panes = self._reader.versions(size_ms, oldest, span.last)
        partial_until = self._reader.partial_until_ms(size_ms)
        return WindowPanes(
            span=span,
            binned_panes=self._binned(size_ms, panes),
            oldest=oldest,
            version=max((version for index, version in panes if index >= span.first), default=0),
            partial=partial_until is not None and span.start <= partial_until,
            scanned=self._model.batch_gap_ms is None,
        )

    def bare_dates(self, first_day: int) -> tuple[int, int]:
        if first_day not in self._two_days:
            self._two_days[first_day] = self._add_up(DAY, first_day, first_day + 1)
        summary = self._two_days[first_day]
        return summary.at_midnight, summary.events

    def events_by_hour(self, first: int, last: int) -> Mapping[int, int]:
        if first < self._oldest_kept[HOUR]:
            return {}
        panes = self._binned(HOUR, self._reader.versions(HOUR, first, last))
        return {pane.index: pane.events for pane in panes}

    def matured_days(self) -> Sequence[MaturedDay]:
        return judged_days(self._joined_days, self._model.policy, self._clock_ms)

    @property
    def held_days(self) -> int:
        """How many newer days have matured, but wait because they are short of labels."""
        return len(self._joined_days) - len(self._judged_dates)

    def outcomes(self, days: Sequence[MaturedDay]) -> OutcomeCounts:
        wanted = {each.day for each in days}
        stored = self._reader.outcomes(days[0].day, days[-1].day)
        total = sum_outcomes(outcomes for day, outcomes in stored if day in wanted)
        assert total  # the days were listed in this same transaction
        return total

    @cached_property
    def _joined_days(self) -> list[MaturedDay]:
        return self._reader.matured(self._model.policy.dated_horizon_days)

    @cached_property
    def _judged_dates(self) -> set[int]:
        return {each.day for each in self.matured_days()}

    @cached_property
    def _oldest_kept(self) -> dict[int, int]:
        return self._model.schedule.oldest(self.newest_ms or 0)

    def _add_up(self, size_ms: int, first: int, last: int) -> Summary:
        """Add up panes by blocks. Nothing is subtracted, so a past value leaves no trace."""

        def block_of(pane: tuple[int, int]) -> int | None:
            index, _ = pane
            return None if index == last else index // BLOCK_PANES  # the last changes most often

        def read(start: int, stop: int) -> Summary:
            stored = self._reader.summaries(size_ms, start, stop)
            return sum(stored, next(stored))

        total = self._model.reference.layout.empty()
        for _, group in groupby(self._reader.versions(size_ms, first, last), block_of):
            panes = tuple(group)
            total += self._cache.blocks.get((size_ms, panes), read, panes[0][0], panes[-1][0])
        return total

    def _binned(self, size_ms: int, panes: list[tuple[int, int]]) -> tuple[BinnedPane, ...]:
        """Return these panes, given by index and version, in the baseline's bins."""

        def read(index: int) -> BinnedPane:
            summary = next(self._reader.summaries(size_ms, index, index))
            return BinnedPane.of(self._model.reference.layout, index, summary)

        return tuple(self._cache.binned_panes.get((size_ms, pane), read, pane[0]) for pane in panes)
