"""Move messages from Kafka to the store, exactly once.

Only the store outlives a failure. After any error or rebalance the consumer connects again, which
discards the buffered batch and resumes from the stored offsets. The consumer group only keeps
replicas from doing the same work: it is the store that lets each message count once.
"""

import logging
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Sequence

from streamdrift.core.report.health import MessageCounts, RecentMessages
from streamdrift.core.report.rejections import REJECTIONS
from streamdrift.core.values.times import MINUTE
from streamdrift.inputs.kafka.client import Client, Offsets, Records, Topic
from streamdrift.inputs.kafka.group import GroupMember
from streamdrift.inputs.kafka.landmarks import from_json, thinned, to_json
from streamdrift.inputs.kafka.resume import Position, Resumption, resume
from streamdrift.store.offsets import ConflictError, OffsetCommit, StoredOffsets

log = logging.getLogger("streamdrift")

SAMPLE_MESSAGES = 200
MAX_END_SAMPLES = 64


def _positions_by_id(stored: StoredOffsets) -> dict[str, dict[int, Position]]:
    positions: dict[str, dict[int, Position]] = {topic_id: {} for topic_id in stored}
    for topic_id, offsets in stored.items():
        for partition, offset in offsets.items():
            landmarks = from_json(stored.landmarks.get((topic_id, partition), "[]"))
            positions[topic_id][partition] = Position(offset, landmarks)
    return positions


class TopicConsumer(ABC):
    """Reads one topic in batches. A subclass says how its messages are decoded and stored."""

    rejects_span_ms: int  # how far back `recent` reaches

    def __init__(
        self,
        name: str,
        topic: str,
        client: Client,
        read_offsets: Callable[[str], StoredOffsets],
        max_batch_messages: int,
    ) -> None:
        self.name, self.client, self._topic_name = name, client, topic
        self._read_offsets, self._max_batch_messages = read_offsets, max_batch_messages
        self.member: GroupMember | None = None  # without one, every partition is this consumer's
        self._sample: list[bytes | None] = []
        self._sample_due_ms = 0
        self.totals: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.recent = RecentMessages(self.rejects_span_ms)
        self.field_problems: list[str] = []
        self.lag_messages: int | None = None
        self.caught_up_ms: int | None = None  # everything sent before this moment is counted

    @abstractmethod
    def _discard_batch(self) -> None:
        """Forget the messages that are buffered."""

    @abstractmethod
    def _buffer(self, records: Records, now_ms: int) -> None:
        """Decode the records, and add them to the batch."""

    @abstractmethod
    def _store(self, offsets: OffsetCommit, now_ms: int) -> None:
        """Store the buffered batch and the offsets in one transaction."""

    @abstractmethod
    def _problems_in(self, sample: Sequence[bytes | None]) -> list[str]:
        """Say which expected fields these messages lack."""

    def connect(self, now_ms: int) -> None:
        """Discard the batch, and resume this replica's partitions from the stored offsets."""
        self._discard_batch()
        self._buffered_messages = 0
        # The store is read before Kafka, or another replica's offsets could lie past the end.
        stored = self._read_offsets(self._topic_name)
        self._topic = topic = self.client.describe(self._topic_name)
        resumption = resume(self.client, topic, _positions_by_id(stored))
        offsets = self._to_resume(resumption, stored, now_ms)
        if (offsets.after or offsets.replaced) and not self._try_store(offsets, now_ms):
            return
        if resumption.gaps:
            self.totals["gaps_total"] += 1
            for gap in sorted(resumption.gaps):
                self._warn(gap)
        elif resumption.former_id is not None:
            log.info("%s: the topic's id has changed. Reading on without a gap.", self.name)

        start = {p: at.offset for p, at in resumption.positions.items()}
        self._landmarks = {p: list(at.landmarks) for p, at in resumption.positions.items()}
        self._assignment = self._assigned()
        self._stored: Offsets = {p: at for p, at in start.items() if p in self._assignment}
        self.client.read_from(topic.name, self._stored)
        self._positions: dict[int, int] = {}
        self._end_samples: deque[tuple[int, Offsets]] = deque()
        self._measure_lag(topic, start, now_ms)

    def _to_resume(
        self, resumption: Resumption, stored: StoredOffsets, now_ms: int
    ) -> OffsetCommit:
        """Return what must change in the store before reading resumes."""
        topic = self._topic
        before = stored.get(topic.id, {})
        after, landmarks = {}, {}
        for partition, position in resumption.positions.items():
            # Offsets from format 2 have no landmarks, and gain their first one here.
            gained = position.landmarks and (topic.id, partition) not in stored.landmarks
            if gained or position.offset != before.get(partition):
                after[partition] = position.offset
                if position.landmarks:
                    landmarks[partition] = to_json(position.landmarks)
        # An unrecognised id keeps its offsets, in case the monitor is pointed back at its cluster.
        obsolete = {resumption.former_id, ""} - {topic.id}
        return OffsetCommit(
            topic.name,
            topic.id,
            before,
            after,
            gap_ms=now_ms if resumption.gaps else None,
            landmarks=landmarks,
            replaced={topic_id: stored[topic_id] for topic_id in stored if topic_id in obsolete},
        )

    def _assigned(self) -> frozenset[int]:
        return self.member.assignment() if self.member else frozenset(self._topic.end)

    def _try_store(self, offsets: OffsetCommit, now_ms: int) -> bool:
        """Store the batch. If another replica was quicker, connect again and return False."""
        try:
            self._store(offsets, now_ms)
        except ConflictError:
            self.connect(now_ms)
            return False
        return True

    def poll(self, timeout_s: float, now_ms: int) -> None:
        """Buffer the messages that arrive within the timeout."""
        if self._assigned() != self._assignment:
            self.connect(now_ms)
        records = self.client.poll(timeout_s)
        if records.messages:
            # The clock was read before the wait, which is far inside the allowance for skew.
            self._buffer(records, now_ms)
            self._buffered_messages += len(records.messages)
            if now_ms >= self._sample_due_ms:
                self._sample += records.messages[: SAMPLE_MESSAGES - len(self._sample)]
        self._positions.update(records.positions)
        for partition, landmarks in records.landmarks.items():
            self._landmarks[partition] += landmarks

    @property
    def full(self) -> bool:
        return self._buffered_messages >= self._max_batch_messages

    def commit(self, now_ms: int) -> bool:
        """Store the batch. Return whether reading works: it moved on, or has nothing to read."""
        # Asked after reading, so that messages of a re-created topic never land under the old id.
        # A new leader may lack what the old one served, so its log is checked before it is trusted.
        topic = self.client.describe(self._topic.name)
        if (topic.id, topic.leader_epochs) != (self._topic.id, self._topic.leader_epochs):
            self.connect(now_ms)
            return False
        moved = {p: at for p, at in self._positions.items() if at > self._stored[p]}
        if moved:
            self._landmarks |= {p: thinned(self._landmarks[p]) for p in moved}
            landmarks = {p: to_json(self._landmarks[p]) for p in moved if self._landmarks[p]}
            offsets = OffsetCommit(topic.name, topic.id, self._stored, moved, landmarks=landmarks)
            if not self._try_store(offsets, now_ms):
                return False
            self._stored, self._buffered_messages = {**self._stored, **moved}, 0
            (self.member or self.client).report(self._stored)
        self._check_fields(now_ms)

        all_stored = self._stored
        if self.member:
            all_stored = self._read_offsets(topic.name).get(topic.id, {})
        if topic.end.keys() != self._topic.end.keys() or self._stored.items() - all_stored.items():
            self.connect(now_ms)  # partitions were added, or the store has other offsets than ours
        else:
            self._measure_lag(topic, all_stored, now_ms)
        return bool(moved) or all(at >= topic.end.get(p, 0) for p, at in self._stored.items())

    def _count_messages(self, accepted: int, rejected: Counter[str], now_ms: int) -> None:
        """Count a stored batch's messages, and log each reason for a reject the first time."""
        for reason in sorted(rejected.keys() - self.rejected.keys()):
            self._warn(f"Rejecting messages as {reason}: {REJECTIONS[reason]}.")
        self.rejected += rejected
        self.recent.add(MessageCounts(accepted, rejected), now_ms)

    def _check_fields(self, now_ms: int) -> None:
        """Compare a sample's field names with the expected ones, at most once a minute."""
        if not self._sample:
            return
        problems = self._problems_in(self._sample)
        for problem in problems:
            if problem not in self.field_problems:
                self._warn(problem)
        self.field_problems, self._sample, self._sample_due_ms = problems, [], now_ms + MINUTE

    def _measure_lag(self, topic: Topic, stored: Offsets, now_ms: int) -> None:
        """Update the lag, and the moment up to which everything has been read.

        Lag is never zero under steady traffic, so the offsets are also compared with earlier
        samples of the partitions' ends.
        """

        def lag(ends: Offsets) -> int:
            return sum(max(0, end - stored.get(partition, 0)) for partition, end in ends.items())

        self.lag_messages = lag(topic.end)
        if len(self._end_samples) < MAX_END_SAMPLES:
            self._end_samples.append((now_ms, topic.end))
        while self._end_samples and not lag(self._end_samples[0][1]):
            sampled_ms, _ = self._end_samples.popleft()
            self.caught_up_ms = sampled_ms if self.lag_messages else now_ms

    def _warn(self, problem: str) -> None:
        log.warning("%s: %s", self.name, problem)
