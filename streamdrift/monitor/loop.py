"""The loop that each thread repeats: read a topic, and at every interval commit and refresh."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamdrift.core.values.times import SECOND
from streamdrift.errors import StackLog, explained
from streamdrift.monitor.consumer import TopicConsumer
from streamdrift.store.lease import Lease, LeaseLostError

log = logging.getLogger("streamdrift")

POLL_MS = 250
RETRY_MS = 2 * SECOND
MAX_INTERVAL_WHILE_FAILING_MS = 10 * SECOND


class TopicLoop(ABC):
    """Drives one consumer step by step. Failures are logged and retried, and never end it."""

    def __init__(
        self, consumer: TopicConsumer, lease: Lease, interval_ms: int, clock_ms: Callable[[], int]
    ) -> None:
        self._consumer, self._interval_ms, self._clock_ms = consumer, interval_ms, clock_ms
        self.lease, self._term = lease, lease.term
        self._failures: dict[str, str] = {}  # the current failure, by activity
        self._stacks = StackLog(consumer.name, log.error)
        self._connected = False
        self._due_ms = self._retry_ms = 0
        self.last_step_ms = self.last_success_ms = clock_ms()

    def start(self) -> None:
        """Connect to the topic. If that fails, `step` tries again."""
        self._ingest(self._clock_ms(), due=False, wait_ms=0)

    @abstractmethod
    def _evaluate(self) -> None:
        """Do the interval's work on what is stored."""

    @abstractmethod
    def _publish(self) -> None:
        """Publish the results. This uses neither Kafka nor the store, so their failures show."""

    def _refresh(self) -> None:
        """Evaluate under the lease's current term, and publish even if that fails."""
        term = self.lease.term
        if self._term and term != self._term:
            # The store may have changed between two terms, as it does when a failover loses
            # commits. One evaluation without a term drops what was remembered from the last.
            term = None
        self._term = term
        with self._catching_failure("evaluating"):
            self._evaluate()
            self._recovered("evaluating")
        with self._catching_failure("publishing"):
            self._publish()
            self._recovered("publishing")

    def step(self, wait_ms: int = POLL_MS) -> float:
        """Do a moment's work. Return the seconds to rest before the next step."""
        self.last_step_ms = now = self._clock_ms()
        # Neither wait can be longer than it was set for, unless the clock has been set back.
        waiting = 0 < self._due_ms - now <= self._interval_ms
        due = not waiting or self.lease.term != self._term
        if self._connected or not 0 < self._retry_ms - now <= RETRY_MS:
            self._ingest(now, due, wait_ms)
        if due:
            self._refresh()
            # Counted from the end, or a slow refresh would leave no time to read.
            self._due_ms = self._clock_ms() + self._interval_ms
        if self._failures:  # only a commit can show that a failure is over
            self._due_ms = min(self._due_ms, self._clock_ms() + MAX_INTERVAL_WHILE_FAILING_MS)
        else:
            self.last_success_ms = now
        return 0 if self._connected else wait_ms / SECOND

    def _ingest(self, now: int, due: bool, wait_ms: int) -> None:
        """Do one of connecting, polling and committing. After a failure, the next is connecting."""
        connected, self._connected = self._connected, False
        with self._catching_failure("reading"):
            if not connected:
                self._consumer.client.close()
                self._consumer.connect(now)
            elif not (due or self._consumer.full):
                self._consumer.poll(min(wait_ms, self._due_ms - now) / SECOND, now)
            elif self._consumer.commit(now):
                self._recovered("reading")
            self._connected = True
        self._retry_ms = self._clock_ms() + RETRY_MS

    def _caught_up(self, now: int) -> bool:
        """Tell whether everything that was sent until a few intervals ago has been stored."""
        return now - (self._consumer.caught_up_ms or 0) <= 3 * self._interval_ms + 2 * SECOND

    @property
    def _lag_messages(self) -> int | None:
        return self._consumer.lag_messages if self._connected else None

    @contextmanager
    def _catching_failure(self, activity: str) -> Iterator[None]:
        """Log a failure once, however often it recurs, and carry on."""
        try:
            yield
        except LeaseLostError:
            pass  # the new holder does that work
        except Exception as error:
            self._consumer.totals["errors_total"] += 1
            failure = explained(error)
            if not self._stacks.log_once(error) and failure != self._failures.get(activity):
                log.error("%s: %s Trying again.", self._consumer.name, failure)
            self._failures[activity] = failure

    def _recovered(self, activity: str) -> None:
        if self._failures.pop(activity, None):
            log.info("%s: %s again.", self._consumer.name, activity)

    def finish(self) -> None:
        """Commit the batch and disconnect. If that fails, the next start reads it again."""
        if self._connected:
            with self._catching_failure("reading"):
                self._consumer.commit(self._clock_ms())
        self._consumer.client.close()
        if self._consumer.member:
            self._consumer.member.close()
