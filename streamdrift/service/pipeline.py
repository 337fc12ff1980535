"""One model's loop: read, commit, evaluate, publish."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from streamdrift.api.model import Model
from streamdrift.core.rules import long_windows
from streamdrift.core.snapshot import Health, Snapshot
from streamdrift.core.times import HOUR, time_outside
from streamdrift.inputs.baseline_file import dumps
from streamdrift.inputs.kafka.client import Client
from streamdrift.service.alerter import Alerter
from streamdrift.service.cohorts import Cohorts
from streamdrift.service.evaluator import Evaluator
from streamdrift.service.label_loop import label_loops
from streamdrift.service.loop import Loop
from streamdrift.service.workers import EventWorker
from streamdrift.store.database import Database
from streamdrift.store.stream import Stream


class Pipeline(Loop):
    def __init__(
        self,
        model: Model,
        connect: Callable[[], Client],
        database: Database,
        interval_ms: int,
        clock_ms: Callable[[], int],
    ) -> None:
        """`connect` gives a new client for each topic. The caller must step `label_loops` too."""
        self._model = model
        baseline, fingerprint = dumps(model.reference.baseline), model.reference.fingerprint
        stream = Stream(database, model.config.name, fingerprint, baseline, model.ladder.sizes)
        self._evaluator = Evaluator(model, stream)
        self._cohorts = Cohorts(model, stream)
        self._alerter = Alerter(model, stream, interval_ms)
        super().__init__(EventWorker(model, connect(), stream), interval_ms, clock_ms)
        self.label_loops = (
            label_loops(model, connect, database, interval_ms, clock_ms)
            if model.config.labels
            else []
        )
        self._started_ms = clock_ms()
        self._refresh()  # so that the very first scrape has the stored alerts

    def _refresh(self) -> None:
        worker, config = self._worker, self._model.config
        reading = self._evaluator.step(worker.caught_up_ms)
        now, heard_until = self._clock_ms(), worker.caught_up_ms or 0
        caught_up = self._caught_up(now)
        heard_last = reading.progress.arrived_ms if reading.progress else self._started_ms
        matured = self._cohorts.step(now)
        cohort = matured.cohorts[-1] if matured.cohorts else None
        alerts = self._alerter.step(
            reading, cohort, caught_up, max(0, heard_until - heard_last), now
        )
        usual_silence_ms = 26 * HOUR if reading.whole_days else HOUR
        labels = self.label_loops[0].status if self.label_loops else None
        theirs = labels.health if labels else Health()
        health = Health(
            totals=worker.totals + Counter(theirs.totals),
            rejected={**worker.rejected, **theirs.rejected},
            lag_messages=self._lag_messages,
            caught_up=caught_up,
            silence_ms=time_outside(config.quiet_days, heard_last, heard_until, config.timezone),
            max_silence_ms=config.max_silence.ms if config.max_silence else usual_silence_ms,
            problems=(
                *self._troubles.values(),
                *worker.field_problems,
                *self._alerter.problems,
                *theirs.problems,
            ),
        )
        self.snapshot = Snapshot(
            model=config.name,
            topic=config.topic,
            zone=config.timezone,
            reference=self._model.reference,
            rulebook=self._model.rulebook,
            evaluated_ms=now,
            last_event_ms=reading.progress.newest_ms if reading.progress else None,
            windows=reading.windows,
            main_window=long_windows(config.windows_ms)[0],
            alerts=alerts,
            health=health,
            labels=labels and replace(labels, held_days=matured.held_days),
            cohort=cohort,
            cohort_history=matured.cohorts[:-1],
        )
