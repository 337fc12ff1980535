"""The loop of one model's events: read, commit, evaluate and publish."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Self

import numpy as np

from streamdrift.core.alerts.rules import long_windows
from streamdrift.core.report.health import ConsumerHealth
from streamdrift.core.report.monitor import MonitorReport
from streamdrift.core.values.loans import Hashes
from streamdrift.core.values.times import DAY, HOUR, MINUTE, SECOND, time_outside
from streamdrift.inputs.baseline_file import dumps
from streamdrift.inputs.kafka.client import Client
from streamdrift.inputs.kafka.group import JoinGroup
from streamdrift.models import ConfiguredModel
from streamdrift.monitor.consumers import EventConsumer
from streamdrift.monitor.evaluator import Evaluator
from streamdrift.monitor.label_loop import LabelLoop, open_label_loops
from streamdrift.monitor.loop import TopicLoop
from streamdrift.store.database import Database
from streamdrift.store.lease import Lease, LeaseTerm
from streamdrift.store.offsets import last_gap_ms
from streamdrift.store.panes import PaneStore
from streamdrift.store.retention import Retention

log = logging.getLogger("streamdrift")

MAX_OVERDUE_MS = 30 * SECOND  # beyond three intervals
MAX_STEP_MS = 2 * MINUTE  # a loop whose step takes longer is stuck


class ModelLoop(TopicLoop):
    """Counts and evaluates one model. Other threads read `report`, which is replaced whole."""

    report: MonitorReport  # the latest; set by `start`

    def __init__(
        self,
        model: ConfiguredModel,
        consumer: EventConsumer,
        label_loops: Sequence[LabelLoop],
        database: Database,
        lease: Lease,
        interval_ms: int,
        clock_ms: Callable[[], int],
    ) -> None:
        super().__init__(consumer, lease, interval_ms, clock_ms)
        self._model, self._database, self.label_loops = model, database, label_loops
        self._decoder = consumer.decoder
        self._evaluator = Evaluator(model, consumer.store, interval_ms, clock_ms())
        self._retention = _retention(model, label_loops)
        self._as_stale = lru_cache(1)(MonitorReport.as_stale)  # outputs cache by the object
        self._last_gap_ms: int | None = None
        self._pruned_at: tuple[int, int] | None = None

    @classmethod
    def open(
        cls,
        model: ConfiguredModel,
        connect: Callable[[], Client],
        database: Database,
        interval_ms: int,
        clock_ms: Callable[[], int],
        join: JoinGroup | None = None,
    ) -> Self:
        """Open the model's stores, and return its loop, started.

        `connect` gives a new client for each topic. The caller must step `label_loops` too.
        Replicas also give `join`, and keep `lease` renewed.
        """
        baseline, fingerprint = dumps(model.reference.baseline), model.reference.fingerprint
        store = PaneStore.open(database, model.name, fingerprint, baseline, model.schedule.sizes)
        consumer, lease = EventConsumer(model, connect(), store), Lease.open(database, model.name)
        consumer.member = join(model.config.topic, "") if join else None
        label_loops = open_label_loops(model, connect, join, database, lease, interval_ms, clock_ms)
        loop = cls(model, consumer, label_loops, database, lease, interval_ms, clock_ms)
        loop.start()
        return loop

    def start(self) -> None:
        """Connect to each of the model's topics, and publish the first report."""
        super().start()
        loans: list[Hashes] = []
        for loop in self.label_loops:
            loop.start()
            loans += loop.defaults_hashed_with_zeros()
        if loans:
            self._decoder.hashed_with_zeros = np.unique(np.concatenate(loans))
        self._refresh()  # so that the very first scrape has the stored alerts

    def served_report(self) -> MonitorReport:
        """Return the last evaluation, marked as stale if the next is overdue.

        The reader's thread decides that, because a loop that hangs cannot say so itself.
        """
        report, now = self.report, self._clock_ms()
        overdue = now - report.evaluated_ms > 3 * self._interval_ms + MAX_OVERDUE_MS
        stuck = any(now - loop.last_step_ms >= MAX_STEP_MS for loop in self.label_loops)
        return self._as_stale(report) if overdue or stuck else report

    @property
    def failure(self) -> str | None:
        """Why the last evaluation failed, or None if it did not."""
        return self._failures.get("evaluating")

    def _evaluate(self) -> None:
        name, term, now = self._model.name, self._term, self._clock_ms()
        if self._database.shared and term != self._evaluator.last.term:
            log.info("%s: this replica %s.", name, "evaluates" if term else "no longer evaluates")
        self._last_gap_ms = last_gap_ms(self._database, name)
        self._evaluator.step(term, self._consumer.caught_up_ms or 0, self._caught_up(now), now)
        if term:
            self._prune(term, now)

    def _prune(self, term: LeaseTerm, now_ms: int) -> None:
        """Prune once an hour, and whenever the events reach a new day."""
        progress = self._evaluator.last.progress
        moment = now_ms // HOUR, progress.newest_ms // DAY if progress else 0
        if moment != self._pruned_at:
            self._retention.prune(term, now_ms)
            self._pruned_at = moment

    def _publish(self) -> None:
        consumer, config, last = self._consumer, self._model.config, self._evaluator.last
        usual_silence_ms = 26 * HOUR if last.whole_days else HOUR
        labels = self.label_loops[0].status if self.label_loops else None
        label_health = labels.health if labels else ConsumerHealth()
        problems = [*self._failures.values(), *consumer.field_problems, *last.problems]
        for loop in self.label_loops:
            problems += loop.status.health.problems
        problems += (str(r.cohort.untested) for r in last.report.cohort_results if r.cohort.suspect)
        health = ConsumerHealth(
            totals=consumer.totals + Counter(label_health.totals),
            rejected={**consumer.rejected, **label_health.rejected},
            recent=consumer.recent.counts(self._clock_ms()),
            lag_messages=self._lag_messages,
            caught_up=self._caught_up(self._clock_ms()),
            silence_ms=time_outside(
                config.quiet_days, last.last_arrival_ms, last.read_until_ms, config.timezone
            ),
            max_silence_ms=config.max_silence.ms if config.max_silence else usual_silence_ms,
            problems=tuple(dict.fromkeys(problems)),
        )
        self.report = MonitorReport(
            **last.report.parts(),
            topic=config.topic,
            evaluated_ms=last.at_ms,
            evaluator=last.term is not None and last.term == self.lease.term,
            last_event_ms=last.progress.newest_ms if last.progress else None,
            last_gap_ms=self._last_gap_ms,
            main_window=long_windows(self._model.windows)[0].name,
            health=health,
            labels=replace(labels, held_days=last.held_days) if labels else None,
            batch_open=last.batch_open,
        )


def _retention(model: ConfiguredModel, loops: Sequence[LabelLoop]) -> Retention:
    """Return what the model keeps, given its config and the label stores that it uses."""
    config = model.config
    wait_days = config.policy.max_wait_days + 2 * config.cohort.max_days if config.labels else None
    store_ids = [loop.store.id for loop in loops]
    return Retention(config.name, model.reference.fingerprint, model.schedule, wait_days, store_ids)
