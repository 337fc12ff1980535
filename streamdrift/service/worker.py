"""From Kafka to the store, exactly once.

Nothing outlives a failure but the store. After any error the worker is connected again, which
drops the batch in hand and reads on from the stored offsets.
"""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence

from streamdrift.core.rejections import REJECTIONS
from streamdrift.core.times import MINUTE
from streamdrift.inputs.kafka.client import Client, Offsets, Records, Topic
from streamdrift.store.offsets import Move

log = logging.getLogger("streamdrift")

SAMPLE_MESSAGES = 200


def _resume_at(offset: int, topic: Topic, partition: int) -> int:
    """An offset past the end means that the broker lost its newest messages. The rest are counted.

    Only where topics have no id might it be a new topic, which must be read from its start.
    """
    earliest, end = topic.earliest[partition], topic.end[partition]
    return earliest if offset > end and not topic.id else max(earliest, min(offset, end))


class Worker(ABC):
    def __init__(
        self,
        name: str,
        topic: str,
        client: Client,
        offsets: Callable[[str], dict[str, dict[int, int]]],
        batch_messages: int,
    ) -> None:
        self.name, self.client, self._topic_name = name, client, topic
        self._offsets, self._batch_messages = offsets, batch_messages
        self._sample: list[bytes | None] = []
        self._sample_due_ms = 0
        self.totals: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.field_problems: list[str] = []
        self.lag_messages: int | None = None
        self.caught_up_ms: int | None = None  # everything sent before this moment is counted

    @abstractmethod
    def _start_over(self) -> None:
        """Drop the batch in hand."""

    @abstractmethod
    def _hold(self, records: Records, now_ms: int) -> None: ...

    @abstractmethod
    def _store(self, move: Move, now_ms: int) -> None:
        """Commit the batch in hand, in one transaction with the move."""

    @abstractmethod
    def _problems_in(self, sample: Sequence[bytes | None]) -> list[str]: ...

    def connect(self, now_ms: int) -> None:
        self._start_over()
        self._held_messages = 0
        self._topic = topic = self.client.describe(self._topic_name)
        known = self._offsets(topic.name)
        stored = known.get(topic.id, {})
        start = {
            partition: _resume_at(stored.get(partition, 0), topic, partition)
            for partition in topic.end
        }
        if start != stored:
            self._store(Move(topic.name, topic.id, stored, start), now_ms)
        if known and not stored:
            self._gap("the topic was deleted and made again")
        elif any(start.get(partition) != offset for partition, offset in stored.items()):
            self._gap("Kafka no longer holds the position that was reached")

        self.client.read_from(topic.name, start)
        self._stored: Offsets = start
        self._positions: dict[int, int] = {}
        self._target = (now_ms, topic.end)
        self._note_progress(topic, now_ms)

    def _gap(self, cause: str) -> None:
        self.totals["gaps_total"] += 1
        self._warn(f"Messages may have been missed: {cause}. Reading on from the nearest message.")

    def poll(self, timeout_s: float, now_ms: int) -> None:
        records = self.client.poll(timeout_s)
        if records.messages:
            # The clock was read before the wait, which is far inside the allowance for skew.
            self._hold(records, now_ms)
            self._held_messages += len(records.messages)
            if now_ms >= self._sample_due_ms:
                self._sample += records.messages[: SAMPLE_MESSAGES - len(self._sample)]
        self._positions.update(records.positions)

    @property
    def full(self) -> bool:
        return self._held_messages >= self._batch_messages

    def commit(self, now_ms: int) -> None:
        # Asked after reading, so that messages of a re-created topic never land under the old id.
        topic = self.client.describe(self._topic.name)
        if topic.id != self._topic.id:
            self.connect(now_ms)
            return
        moved = {p: at for p, at in self._positions.items() if at > self._stored[p]}
        if moved:
            self._store(Move(topic.name, topic.id, self._stored, moved), now_ms)
            self._stored, self._held_messages = {**self._stored, **moved}, 0
            self.client.report(self._stored)
        self._check_fields(now_ms)
        if topic.end.keys() != self._stored.keys():
            self.connect(now_ms)
        else:
            self._note_progress(topic, now_ms)

    def _count_rejected(self, rejected: Counter[str]) -> None:
        for reason in sorted(rejected.keys() - self.rejected.keys()):
            self._warn(f"Rejecting messages as {reason}: {REJECTIONS[reason]}.")
        self.rejected += rejected

    def _check_fields(self, now_ms: int) -> None:
        if not self._sample:
            return
        problems = self._problems_in(self._sample)
        for problem in problems:
            if problem not in self.field_problems:
                self._warn(problem)
        self.field_problems, self._sample, self._sample_due_ms = problems, [], now_ms + MINUTE

    def _note_progress(self, topic: Topic, now_ms: int) -> None:
        """Lag is never zero under steady traffic, so compare with the ends of a moment ago."""
        self.lag_messages = sum(max(0, end - self._stored[p]) for p, end in topic.end.items())
        sampled_ms, ends = self._target
        if all(self._stored[partition] >= end for partition, end in ends.items()):
            self.caught_up_ms = sampled_ms if self.lag_messages else now_ms
            self._target = (now_ms, topic.end)

    def _warn(self, problem: str) -> None:
        log.warning("%s: %s", self.name, problem)
