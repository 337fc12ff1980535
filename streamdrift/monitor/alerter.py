"""When tiers are decided, and keeping the decisions across a restart."""

import logging
from functools import partial

from streamdrift.core.alerts import cohort_tiers
from streamdrift.core.alerts.rules import COHORT
from streamdrift.core.alerts.tiers import Alert, Judge, ScopeState, worst_first
from streamdrift.core.histogram.panes import LONGEST_BATCH
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.models import ConfiguredModel
from streamdrift.monitor.evaluator import Reading
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.panes import PaneStore

log = logging.getLogger("streamdrift")

_NO_PAUSE = (
    "The topic has not paused for `batch_gap` in 12 hours, so tiers are decided only that often. "
    "Shorten it, or leave out the other traffic with `where`."
)


class Alerter:
    def __init__(self, model: ConfiguredModel, stream: PaneStore, interval_ms: int) -> None:
        self._config, self._stream = model.config, stream
        self._judge = Judge(model.reference, model.rulebook, interval_ms)
        self._ruled = (model.reference, model.rulebook)
        self._term: LeaseTerm | None = None
        self._stored: dict[str, ScopeState] = {}
        self._memories: dict[str, ScopeState] = {}
        self._tiers: dict[tuple[str, str, str], str] = {}
        self._waiting_since_ms: int | None = None
        self.problems: tuple[str, ...] = ()
        self.batch_open = False  # whether the windows hold a part of a batch, which is not judged

    def step(
        self,
        term: LeaseTerm | None,
        reading: Reading,
        cohort: Cohort | None,
        caught_up: bool,
        silence_ms: int,
        clock_ms: int,
    ) -> tuple[Alert, ...]:
        """Without a term, only tell what the replica that has one decided."""
        if term is None or term != self._term:
            self._recall()
        self._term, memories = term, self._memories
        between_batches = caught_up and self._between_batches(silence_ms, clock_ms)
        self.batch_open = self._config.batch_gap is not None and not between_batches
        if term and between_batches:
            decide = partial(self._judge.decide, now_ms=reading.stream_ms)
            memories = {
                window.name: decide(
                    window, lambda: reading.windows[0], length.ms, memories[window.name]
                )
                for window, length in zip(reading.windows, self._config.windows, strict=True)
            }
        matured: tuple[Alert, ...] = ()
        if self._config.labels:  # a cohort changes only by whole joins, so it needs no waiting
            before = self._stored.get(COHORT, ScopeState())
            after = cohort_tiers.decide(*self._ruled, cohort, before, clock_ms) if term else before
            memories = memories | {COHORT: after}
            matured = cohort_tiers.alerts(*self._ruled, cohort, memories[COHORT])
        if term and memories != self._stored:
            self._stream.remember(term, memories)  # first, so that no crash takes back an alert
        self._memories = self._stored = memories
        alerts = worst_first([*self._judge.alerts(reading.windows, memories), *matured])
        if term:
            self._log_changes({(a.feature, a.metric, a.window): a.tier for a in alerts})
        return alerts

    def _recall(self) -> None:
        self._stored = self._stream.memories()
        self._memories = {
            window: self._judge.still_ruled(window, self._stored.get(window, ScopeState()))
            for window in self._config.windows_ms
        }

    def _between_batches(self, silence_ms: int, clock_ms: int) -> bool:
        """A topic that never pauses must not mute its alerts, so the wait has a limit."""
        gap = self._config.batch_gap
        if gap is None or silence_ms >= gap.ms:
            self._waiting_since_ms, self.problems = None, ()
            return True
        self._waiting_since_ms = self._waiting_since_ms or clock_ms
        if clock_ms - self._waiting_since_ms < LONGEST_BATCH + gap.ms:
            return False
        self._waiting_since_ms, self.problems = clock_ms, (_NO_PAUSE,)
        log.warning("%s: %s", self._config.name, _NO_PAUSE)
        return True

    def _log_changes(self, tiers: dict[tuple[str, str, str], str]) -> None:
        for key in self._tiers | tiers:
            if (tier := tiers.get(key)) != self._tiers.get(key):
                log.info("%s: %r %s over %s: %s.", self._config.name, *key, tier or "cleared")
        self._tiers = tiers
