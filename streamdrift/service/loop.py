"""What each thread repeats: read a topic, and at every interval commit and refresh."""

import logging
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamdrift.core.times import SECOND
from streamdrift.errors import StreamdriftError
from streamdrift.service.worker import Worker

log = logging.getLogger("streamdrift")

POLL_MS = 250
RETRY_MS = 2 * SECOND


class Loop(ABC):
    def __init__(self, worker: Worker, interval_ms: int, clock_ms: Callable[[], int]) -> None:
        self._worker, self._interval_ms, self._clock_ms = worker, interval_ms, clock_ms
        worker.connect(clock_ms())
        self._connected = True
        self._troubles: dict[str, str] = {}  # the current failure, by activity
        self._due_ms = self._retry_ms = 0
        self.turned_ms = clock_ms()

    @abstractmethod
    def _refresh(self) -> None: ...

    def step(self, wait_ms: int = POLL_MS) -> float:
        """Do a moment's work. Return the seconds to rest before the next step."""
        self.turned_ms = now = self._clock_ms()
        due = not 0 < self._due_ms - now <= self._interval_ms  # also if the clock was set back
        if self._connected or not 0 < self._retry_ms - now <= RETRY_MS:
            self._ingest(now, due, wait_ms)
        if due:
            with self._surviving("evaluating"):
                self._refresh()
            # Counted from the end, or a slow refresh would leave no time to read.
            self._due_ms = self._clock_ms() + self._interval_ms
        return 0 if self._connected else wait_ms / SECOND

    def _ingest(self, now: int, due: bool, wait_ms: int) -> None:
        connected, self._connected = self._connected, False
        with self._surviving("reading", ends_trouble=due and connected):
            if not connected:
                self._worker.client.close()
                self._worker.connect(now)
            elif due or self._worker.full:
                self._worker.commit(now)
            else:
                self._worker.poll(min(wait_ms, self._due_ms - now) / SECOND, now)
            self._connected = True
        self._retry_ms = self._clock_ms() + RETRY_MS

    def _caught_up(self, now: int) -> bool:
        return now - (self._worker.caught_up_ms or 0) <= 3 * self._interval_ms + 2 * SECOND

    @property
    def _lag_messages(self) -> int | None:
        return self._worker.lag_messages if self._connected else None

    @contextmanager
    def _surviving(self, activity: str, ends_trouble: bool = True) -> Iterator[None]:
        """Log a failure once, however often it recurs, and carry on."""
        name = self._worker.name
        try:
            yield
        except Exception as error:
            self._worker.totals["errors_total"] += 1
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
        self._worker.client.close()
