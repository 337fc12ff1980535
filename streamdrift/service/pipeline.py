"""One model's loop: read, commit, evaluate, publish."""

import logging
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamdrift.api.model import Model
from streamdrift.core.rules import long_windows
from streamdrift.core.snapshot import Health, Snapshot
from streamdrift.core.times import HOUR, SECOND, time_outside
from streamdrift.errors import StreamdriftError
from streamdrift.inputs.baseline_file import dumps
from streamdrift.inputs.kafka.client import Client
from streamdrift.service.alerter import Alerter
from streamdrift.service.evaluator import Evaluator
from streamdrift.service.worker import Worker
from streamdrift.store.database import Database
from streamdrift.store.stream import Stream

log = logging.getLogger("streamdrift")

POLL_MS = 250
RETRY_MS = 2 * SECOND


class Pipeline:
    def __init__(
        self,
        model: Model,
        client: Client,
        database: Database,
        interval_ms: int,
        clock_ms: Callable[[], int],
    ) -> None:
        self._model, self._client = model, client
        self._interval_ms, self._clock_ms = interval_ms, clock_ms
        baseline, fingerprint = dumps(model.reference.baseline), model.reference.fingerprint
        stream = Stream(database, model.config.name, fingerprint, baseline, model.ladder.sizes)
        self._worker = Worker(model, client, stream)
        self._evaluator = Evaluator(model, stream)
        self._alerter = Alerter(model, stream, interval_ms)
        self._worker.connect(clock_ms())
        self._connected = True
        self._troubles: dict[str, str] = {}  # the current failure, by activity
        self._errors = 0
        self._due_ms = self._retry_ms = 0
        self.turned_ms = self._started_ms = clock_ms()
        self.snapshot = self._evaluate()  # so that the very first scrape has the stored alerts

    def step(self) -> float:
        """Do a moment's work. Return the seconds to rest before the next step."""
        self.turned_ms = now = self._clock_ms()
        due = not 0 < self._due_ms - now <= self._interval_ms  # also if the clock was set back
        if self._connected or not 0 < self._retry_ms - now <= RETRY_MS:
            self._ingest(now, due)
        if due:
            with self._surviving("evaluating"):
                self.snapshot = self._evaluate()
            # Counted from the end, or a slow refresh would leave no time to read.
            self._due_ms = self._clock_ms() + self._interval_ms
        return 0 if self._connected else POLL_MS / SECOND

    def _ingest(self, now: int, due: bool) -> None:
        connected, self._connected = self._connected, False
        with self._surviving("reading", ends_trouble=due and connected):
            if not connected:
                self._client.close()
                self._worker.connect(now)
            elif due or self._worker.full:
                self._worker.commit(now)
            else:
                self._worker.poll(min(POLL_MS, self._due_ms - now) / SECOND, now)
            self._connected = True
        self._retry_ms = self._clock_ms() + RETRY_MS

    def _evaluate(self) -> Snapshot:
        worker, config = self._worker, self._model.config
        reading = self._evaluator.step(worker.caught_up_ms)
        now, heard_until = self._clock_ms(), worker.caught_up_ms or 0
        caught_up = now - heard_until <= 3 * self._interval_ms + 2 * SECOND
        heard_last = reading.progress.arrived_ms if reading.progress else self._started_ms
        alerts = self._alerter.step(reading, caught_up, max(0, heard_until - heard_last), now)
        usual_silence_ms = 26 * HOUR if reading.whole_days else HOUR
        health = Health(
            totals={**worker.totals, "errors_total": self._errors},
            rejected=dict(worker.rejected),
            lag_messages=worker.lag_messages if self._connected else None,
            caught_up=caught_up,
            silence_ms=time_outside(config.quiet_days, heard_last, heard_until, config.timezone),
            max_silence_ms=config.max_silence.ms if config.max_silence else usual_silence_ms,
            problems=(*self._troubles.values(), *worker.field_problems, *self._alerter.problems),
        )
        return Snapshot(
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
        )

    @contextmanager
    def _surviving(self, activity: str, ends_trouble: bool = True) -> Iterator[None]:
        """Log a failure once, however often it recurs, and carry on."""
        name = self._model.config.name
        try:
            yield
        except Exception as error:
            self._errors += 1
            # An unforeseen error's text might quote a message, so only its place is told.
            place = traceback.extract_tb(error.__traceback__)[-1]
            unforeseen = f"Unexpected {type(error).__name__} in {place.name}, line {place.lineno}."
            trouble = str(error) if isinstance(error, StreamdriftError) else unforeseen
            if trouble != self._troubles.get(activity):
                log.error("%s: %s Trying again.", name, trouble)
            self._troubles[activity] = trouble
        else:
            if ends_trouble and self._troubles.pop(activity, "") != "":
                log.info("%s: %s again.", name, activity)

    def finish(self) -> None:
        """Commit what is in hand. If that fails, the next start reads it again."""
        if self._connected:
            with self._surviving("reading"):
                self._worker.commit(self._clock_ms())
        self._client.close()
