"""One model's loop: read, commit, evaluate, publish."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from streamdrift.core.alerts.rules import long_windows
from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.report.snapshot import Health, MonitorReport
from streamdrift.core.values.times import DAY, HOUR, MINUTE, SECOND, time_outside
from streamdrift.inputs.baseline_file import dumps
from streamdrift.inputs.kafka.client import Client
from streamdrift.inputs.kafka.group import JoinGroup
from streamdrift.models import ConfiguredModel
from streamdrift.monitor.alerter import Alerter
from streamdrift.monitor.cohorts import Cohorts, Matured
from streamdrift.monitor.consumers import EventConsumer
from streamdrift.monitor.evaluator import Evaluator, Reading
from streamdrift.monitor.label_loop import LabelLoop, label_loops
from streamdrift.monitor.loop import TopicLoop
from streamdrift.store.database import Database
from streamdrift.store.lease import Lease, LeaseTerm
from streamdrift.store.offsets import last_gap_ms
from streamdrift.store.panes import PaneStore
from streamdrift.store.retention import Retention

log = logging.getLogger("streamdrift")

STALE_MS = 30 * SECOND  # beyond three intervals
STUCK_MS = 2 * MINUTE  # without a turn of a loop


@dataclass(frozen=True)
class _Evaluation:
    """The last one that succeeded. It is served on while the store fails."""

    at_ms: int
    reading: Reading
    heard_last_ms: int
    heard_until_ms: int = 0
    matured: Matured = field(default_factory=Matured)
    alerts: tuple[Alert, ...] = ()
    gap_ms: int | None = None
    term: LeaseTerm | None = None


class ModelLoop(TopicLoop):
    def __init__(
        self,
        model: ConfiguredModel,
        connect: Callable[[], Client],
        database: Database,
        interval_ms: int,
        clock_ms: Callable[[], int],
        join: JoinGroup | None = None,
    ) -> None:
        """`connect` gives a new client for each topic. The caller must step `label_loops` too.

        Replicas also give `join`, and keep `lease` renewed.
        """
        self._model, self._database, name = model, database, model.config.name
        baseline, fingerprint = dumps(model.reference.baseline), model.reference.fingerprint
        stream = PaneStore(database, name, fingerprint, baseline, model.schedule.sizes)
        self._evaluator = Evaluator(model, stream)
        self._cohorts = Cohorts(model, stream)
        self._alerter = Alerter(model, stream, interval_ms)
        consumer, lease = EventConsumer(model, connect(), stream), Lease(database, name)
        consumer.member = join(model.config.topic, "") if join else None
        super().__init__(consumer, lease, interval_ms, clock_ms)
        self.label_loops = (
            label_loops(model, connect, join, database, lease, interval_ms, clock_ms)
            if model.config.labels
            else []
        )
        if loans := [
            each for loop in self.label_loops for each in loop.defaults_hashed_with_zeros()
        ]:
            consumer.decoder.hashed_with_zeros = np.unique(np.concatenate(loans))
        self._retention = _retention(model, self.label_loops)
        self._as_stale = lru_cache(1)(_as_stale)  # outputs render each snapshot object only once
        self._pruned_at: tuple[int, int] | None = None
        self._started_ms = now = clock_ms()
        self._last = _Evaluation(now, self._evaluator.nothing(), now)
        self._refresh()  # so that the very first scrape has the stored alerts

    def served_snapshot(self) -> MonitorReport:
        """Return the last evaluation, marked as stale if the next is overdue.

        The reader's thread decides that, because a loop that hangs cannot say so itself.
        """
        snapshot, now = self.snapshot, self._clock_ms()
        overdue = now - snapshot.evaluated_ms > 3 * self._interval_ms + STALE_MS
        stuck = any(now - loop.turned_ms >= STUCK_MS for loop in self.label_loops)
        return self._as_stale(snapshot) if overdue or stuck else snapshot

    @property
    def failure(self) -> str | None:
        """Why it cannot evaluate."""
        return self._troubles.get("evaluating")

    def _evaluate(self) -> None:
        name, term = self._model.config.name, self._term
        reading = self._evaluator.step(self._consumer.caught_up_ms)
        now, heard_until = self._clock_ms(), self._consumer.caught_up_ms or 0
        heard_last = reading.progress.arrived_ms if reading.progress else self._started_ms
        matured, gap_ms = self._cohorts.step(now), last_gap_ms(self._database, name)
        silence_ms = max(0, heard_until - heard_last)
        alerts = self._alerter.step(
            term, reading, matured.newest, self._caught_up(now), silence_ms, now
        )
        if self._database.shared and term != self._last.term:
            log.info("%s: this replica %s.", name, "evaluates" if term else "no longer evaluates")
        self._last = _Evaluation(
            now, reading, heard_last, heard_until, matured, alerts, gap_ms, term
        )
        if term:
            self._prune(term, reading, now)

    def _prune(self, term: LeaseTerm, reading: Reading, now_ms: int) -> None:
        """Prune once an hour, and whenever the events reach a new day."""
        moment = now_ms // HOUR, reading.progress.newest_ms // DAY if reading.progress else 0
        if moment != self._pruned_at:
            self._retention.prune(term, now_ms)
            self._pruned_at = moment

    def _publish(self) -> None:
        consumer, config, last = self._consumer, self._model.config, self._last
        usual_silence_ms = 26 * HOUR if last.reading.whole_days else HOUR
        labels = self.label_loops[0].status if self.label_loops else None
        theirs = labels.health if labels else Health()
        problems = [*self._troubles.values(), *consumer.field_problems, *self._alerter.problems]
        for loop in self.label_loops:
            problems += loop.status.health.problems
        if (cohort := last.matured.newest) and cohort.suspect:
            problems.append(str(cohort.untested))
        health = Health(
            totals=consumer.totals + Counter(theirs.totals),
            rejected={**consumer.rejected, **theirs.rejected},
            lag_messages=self._lag_messages,
            caught_up=self._caught_up(self._clock_ms()),
            silence_ms=time_outside(
                config.quiet_days, last.heard_last_ms, last.heard_until_ms, config.timezone
            ),
            max_silence_ms=config.max_silence.ms if config.max_silence else usual_silence_ms,
            problems=tuple(dict.fromkeys(problems)),
        )
        self.snapshot = MonitorReport(
            model=config.name,
            topic=config.topic,
            zone=config.timezone,
            reference=self._model.reference,
            rulebook=self._model.rulebook,
            evaluated_ms=last.at_ms,
            evaluator=last.term is not None and last.term == self.lease.term,
            last_event_ms=last.reading.progress.newest_ms if last.reading.progress else None,
            last_gap_ms=last.gap_ms,
            windows=last.reading.windows,
            main_window=long_windows(config.windows_ms)[0],
            alerts=last.alerts,
            health=health,
            labels=labels and replace(labels, held_days=last.matured.held_days),
            cohort=last.matured.newest,
            cohort_history=last.matured.cohorts[:-1],
            cohort_input_alerts=last.matured.input_alerts,
            batch_open=self._alerter.batch_open,
        )


def _retention(model: ConfiguredModel, loops: Sequence[LabelLoop]) -> Retention:
    config = model.config
    wait_days = config.policy.max_wait_days + 2 * config.cohort.max_days if config.labels else None
    feeds = [loop.feed_id for loop in loops]
    return Retention(config.name, model.reference.fingerprint, model.schedule, wait_days, feeds)


def _as_stale(snapshot: MonitorReport) -> MonitorReport:
    problem = "The monitor is stuck or cannot reach its store, so these figures are stale."
    problems = (problem, *snapshot.health.problems)
    health = replace(snapshot.health, stale=True, caught_up=False, problems=problems)
    return replace(snapshot, health=health)
