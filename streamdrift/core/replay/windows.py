"""Replay one rolling window.

The window is due for an evaluation after the last event of each pane, or of each batch. Most of
those evaluations would change no alert, and two shortcuts skip them:

- For scans and shares, `ReplayPrefilter` marks the ones that might change something.
- For the other rules, which move slowly, the window is first evaluated a quarter of its length
  ahead. The evaluations in between are made only if a rule is near its threshold there.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from streamdrift.core.alerts.evidence import evaluate_rule
from streamdrift.core.alerts.state import ScopeState, Transition
from streamdrift.core.alerts.window_signals import active_mask
from streamdrift.core.drift.scans import BinnedPane
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.evaluation.evaluate import (
    EvaluationTime,
    ScopeStep,
    step_window,
    window_alpha,
)
from streamdrift.core.evaluation.model import Model
from streamdrift.core.histogram.panes import MAX_BATCH_MS, PaneRange, pane_size
from streamdrift.core.replay.history import EventHistory
from streamdrift.core.replay.prefilter import PaneBlock, ReplayPrefilter, is_prefiltered
from streamdrift.core.replay.source import HistorySource
from streamdrift.core.schema.metrics import METRICS
from streamdrift.core.schema.scope import RollingWindow
from streamdrift.core.values.arrays import Ints, Mask
from streamdrift.core.values.times import DAY

_BLOCK_BINS = 400_000  # of the panes that are prefiltered together
_STRIDES = 4  # in a window's length
_NEAR_LEVEL = 0.7  # of the threshold
_NEAR_ALPHA = 5000  # times the test's own


class WindowReplay:
    """Evaluations are numbered from 0, in order of time."""

    def __init__(
        self,
        model: Model,
        history: EventHistory,
        source: HistorySource,
        scope: RollingWindow,
        interval_ms: int,
    ) -> None:
        self._model, self._history, self._source = model, history, source
        self.scope, self.state = scope, ScopeState()
        self._interval_ms = interval_ms
        self._alpha = window_alpha(model, scope.length_ms / interval_ms)
        self._limits = model.rulebook.limits_for(scope)
        self._slow_metrics = [name for name in self._limits if not is_prefiltered(METRICS[name])]

        self._pane_ms, gap_ms = pane_size(scope.length_ms), model.batch_gap_ms or 0
        pane_of_event = history.times // self._pane_ms if self._pane_ms < DAY else history.days
        # For each evaluation: the events that have come, the last one's pane, and the time.
        self._arrived = _batch_ends(history.times, gap_ms) if gap_ms else _run_ends(pane_of_event)
        self._panes = pane_of_event[self._arrived - 1]
        self._times = history.times[self._arrived - 1] + gap_ms
        self._in_whole_days = self._mostly_bare_dates() | bool(gap_ms)

        self._window_panes = math.ceil(scope.length_ms / self._pane_ms) + 1
        bins = model.reference.distribution.bins.size
        self._block_size = max(4 * self._window_panes, _BLOCK_BINS // bins)
        self._prefilter = lru_cache(2)(self._make_prefilter)
        self._binned_pane = lru_cache(2 * self._window_panes)(self._make_binned_pane)

    def play(self, progress: Callable[[float], None]) -> Iterator[Transition]:
        has_scans = any(METRICS[metric].scan_of for metric in self._limits)
        self._source.scanned = {self.scope: self.list_panes} if has_scans else {}
        at = 0 if self._limits else self._times.size
        while at < self._times.size:
            needed = self._next_needed(at)
            for number in needed:
                yield from self._evaluate(number)
            at = needed.stop
            progress(at / self._times.size)

    def _next_needed(self, first: int) -> range:
        """Return the next evaluations to make. An empty range skips all those before it."""
        only_the_next = range(first, first + 1)
        counting_time = any(each.below_ms or not each.firing for each in self.state.active)
        if self._in_whole_days[first] or counting_time:
            return only_the_next
        block, within = divmod(first, self._block_size)
        needed = self._in_whole_days[first : (block + 1) * self._block_size]
        if len(self._slow_metrics) < len(self._limits):
            needed = needed | self._prefilter(block).may_change(self.state)[within:]
        stop = first + int(np.append(needed, True).argmax())
        if stop == first:
            return only_the_next
        if self._slow_metrics:
            ahead_ms = self._times[first] + self.scope.length_ms // _STRIDES
            stop = max(first + 1, min(stop, int(self._times.searchsorted(ahead_ms))))
            if stop == first + 1 or not self._is_quiet_at(stop - 1):
                return range(first, stop)
        version, evaluated_ms = int(self._arrived[stop - 1]), int(self._times[stop - 1])
        self.state = replace(self.state, version=version, evaluated_ms=evaluated_ms)
        return range(stop, stop)

    def _is_quiet_at(self, number: int) -> bool:
        """Tell whether an evaluation changes no alert, and finds no slow rule nearly met."""
        window, decision = self._step(number, int(self._times[number]))
        if _standing(decision.state) != _standing(self.state):
            return False
        reference, alpha = self._model.reference, self._alpha * _NEAR_ALPHA
        for metric in self._slow_metrics:
            limits, spec = self._limits[metric], METRICS[metric]
            near = evaluate_rule(reference, window, spec, limits, alpha, _NEAR_LEVEL).fire
            own = (each for each in self.state.active if each.metric == metric)
            if (near & ~active_mask(reference, self._model.rulebook, own)).any():
                return False
        return True

    def _evaluate(self, number: int) -> Iterator[Transition]:
        """Make an evaluation, and another whenever a `for` ends before the next event comes."""
        times, arrived = self._history.times, self._arrived[number]
        next_event_ms = times[arrived] if arrived < times.size else np.inf
        now_ms = int(self._times[number])
        while True:
            _, decision = self._step(number, now_ms)
            if _standing(decision.state) != _standing(self.state):
                yield from decision.transitions
            self.state, due_ms = decision.state, decision.next_due_ms
            if due_ms is None or due_ms >= next_event_ms:
                return
            now_ms = due_ms

    def _step(self, number: int, now_ms: int) -> tuple[MeasuredWindow, ScopeStep]:
        self._source.arrived = int(self._arrived[number])
        now = EvaluationTime(stream_ms=now_ms, interval_ms=self._interval_ms, decides_windows=True)
        return step_window(self._model, self._source, self.scope, self.state, now)

    def _mostly_bare_dates(self) -> Mask:
        """Work out `in_whole_days` for all evaluations at once."""
        days, bare_before = self._history.days, self._history.bare_before
        starts = days.searchsorted(days[self._arrived - 1] - 1)
        bare = bare_before[self._arrived] - bare_before[starts]
        return np.asarray(2 * bare > self._arrived - starts)

    def list_panes(self, span: PaneRange, start: int, stop: int) -> tuple[BinnedPane, ...]:
        """Return the panes of a span that holds the events from `start` up to `stop`."""
        if span.size_ms == self._pane_ms:
            first, after = self._arrived.searchsorted([start, stop], "right")
            return tuple(self._binned_pane(number) for number in range(first, after))
        history, days = self._history, np.arange(span.first, span.last + 2)  # it holds whole days
        bounds = pairwise(np.minimum(history.days.searchsorted(days), stop).tolist())
        return tuple(
            BinnedPane.of(history.layout, day, history.summary(begin, end))
            for day, (begin, end) in enumerate(bounds, start=span.first)
            if end > begin
        )

    def _make_prefilter(self, block: int) -> ReplayPrefilter:
        first, stop = block * self._block_size, (block + 1) * self._block_size
        start = max(first - self._window_panes, 0)
        bounds = np.append(self._arrived[start - 1] if start else 0, self._arrived[start:stop])
        panes = PaneBlock(self._panes[start:stop], bounds, first - start, self._window_panes)
        return ReplayPrefilter(self._model, self._history, self._limits, self._alpha, panes)

    def _make_binned_pane(self, number: int) -> BinnedPane:
        block, within = divmod(number, self._block_size)
        return self._prefilter(block).binned_pane(within)


def _run_ends(keys: Ints) -> Ints:
    """Return where each run of equal keys ends."""
    return np.append(np.flatnonzero(keys[1:] != keys[:-1]) + 1, keys.size)


def _batch_ends(times: Ints, gap_ms: int) -> Ints:
    """Return where each batch ends: at a pause, or else where the monitor gives up waiting."""
    after_pause = np.diff(times, prepend=times[0]) >= gap_ms
    began = np.maximum.accumulate(np.where(after_pause, times, times[0]))
    return _run_ends(began + (times - began) // (MAX_BATCH_MS + gap_ms))


def _standing(state: ScopeState) -> set[tuple[str, str, str, str, bool, int]]:
    """Describe the alerts without their values, which change at every evaluation."""
    return {(a.feature, a.metric, a.tier, a.kind, a.firing, a.below_ms) for a in state.active}
