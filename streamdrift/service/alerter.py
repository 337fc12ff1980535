"""When tiers are decided, and keeping the decisions across a restart."""

import logging
from functools import partial

from streamdrift.core.tiers import Alert, Judge, Memory
from streamdrift.service.evaluator import Reading
from streamdrift.service.model import Model
from streamdrift.store.stream import Stream

log = logging.getLogger("streamdrift")


class Alerter:
    def __init__(self, model: Model, stream: Stream, interval_ms: int) -> None:
        self._config, self._stream = model.config, stream
        self._judge = Judge(model.reference, model.rulebook, interval_ms)
        self._stored = stream.memories()
        self._memories = {
            window: self._judge.still_ruled(window, self._stored.get(window, Memory()))
            for window in model.config.windows_ms
        }
        self._tiers: dict[tuple[str, str, str], str] = {}

    def step(self, reading: Reading, caught_up: bool, silence_ms: int) -> tuple[Alert, ...]:
        memories, gap = self._memories, self._config.batch_gap
        if caught_up and silence_ms >= (gap.ms if gap else 0):
            decide = partial(self._judge.decide, now_ms=reading.stream_ms)
            memories = {
                window.name: decide(window, length.ms, memories[window.name])
                for window, length in zip(reading.windows, self._config.windows, strict=True)
            }
        if memories != self._stored:
            self._stream.remember(memories)  # first, so that a crash cannot take back an alert
        self._memories = self._stored = memories
        alerts = self._judge.alerts(reading.windows, memories)
        self._log_changes({(each.feature, each.metric, each.window): each.tier for each in alerts})
        return alerts

    def _log_changes(self, tiers: dict[tuple[str, str, str], str]) -> None:
        for key in self._tiers | tiers:
            if (tier := tiers.get(key)) != self._tiers.get(key):
                log.info("%s: %r %s over %s: %s.", self._config.name, *key, tier or "cleared")
        self._tiers = tiers
