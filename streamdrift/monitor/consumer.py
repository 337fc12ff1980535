"""From Kafka to the store, exactly once.

Nothing outlives a failure but the store. After any error the worker is connected again, which
drops the batch in hand and reads on from the stored offsets. So it is after a rebalance. The group
only spares replicas from doing the same work: it is the store that lets each message count once.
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
MAX_TARGETS = 64


def _positions_by_id(stored: StoredOffsets) -> dict[str, dict[int, Position]]:
    return {
        topic_id: {
            partition: Position(
                offset, from_json(stored.landmarks.get((topic_id, partition), "[]"))
            )
            for partition, offset in offsets.items()
        }
        for topic_id, offsets in stored.items()
    }


class TopicConsumer(ABC):
    def __init__(
        self,
        name: str,
        topic: str,
        client: Client,
        offsets: Callable[[str], StoredOffsets],
        batch_messages: int,
        rejects_span_ms: int,
    ) -> None:
        self.name, self.client, self._topic_name = name, client, topic
        self._offsets, self._batch_messages = offsets, batch_messages
        self.member: GroupMember | None = None  # without one, every partition is this worker's
        self._sample: list[bytes | None] = []
        self._sample_due_ms = 0
        self.totals: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.recent = RecentMessages(rejects_span_ms)
        self.field_problems: list[str] = []
        self.lag_messages: int | None = None
        self.caught_up_ms: int | None = None  # everything sent before this moment is counted

    @abstractmethod
    def _start_over(self) -> None:
        """Drop the batch in hand."""

    @abstractmethod
    def _hold(self, records: Records, now_ms: int) -> None: ...

    @abstractmethod
    def _store(self, move: OffsetCommit, now_ms: int) -> None:
        """Commit the batch in hand, in one transaction with the move."""

    @abstractmethod
    def _problems_in(self, sample: Sequence[bytes | None]) -> list[str]: ...

    def connect(self, now_ms: int) -> None:
        self._start_over()
        self._held_messages = 0
        # Before Kafka is asked, or another replica's progress would seem to lie past the end.
        known = self._offsets(self._topic_name)
        self._topic = topic = self.client.describe(self._topic_name)
        resumption = resume(self.client, topic, _positions_by_id(known))
        move = self._move_to(resumption, known, now_ms)
        if (move.after or move.replaced) and not self._stored_first(move, now_ms):
            return
        if resumption.gaps:
            self.totals["gaps_total"] += 1
            for gap in sorted(resumption.gaps):
                self._warn(gap)
        elif resumption.former_id is not None:
            log.info("%s: the topic's id has changed. Reading on without a gap.", self.name)

        start = {p: at.offset for p, at in resumption.positions.items()}
        self._landmarks = {p: list(at.landmarks) for p, at in resumption.positions.items()}
        self._share = self._assigned()
        self._stored: Offsets = {p: at for p, at in start.items() if p in self._share}
        self.client.read_from(topic.name, self._stored)
        self._positions: dict[int, int] = {}
        self._targets: deque[tuple[int, Offsets]] = deque()
        self._note_progress(topic, start, now_ms)

    def _move_to(self, resumption: Resumption, known: StoredOffsets, now_ms: int) -> OffsetCommit:
        """Return what must change in the store before reading resumes."""
        topic = self._topic
        before = known.get(topic.id, {})
        after, landmarks = {}, {}
        for partition, position in resumption.positions.items():
            # Offsets from format 2 have no landmarks, and gain their first one here.
            gained = position.landmarks and (topic.id, partition) not in known.landmarks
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
            replaced={each: offsets for each, offsets in known.items() if each in obsolete},
        )

    def _assigned(self) -> frozenset[int]:
        return self.member.share() if self.member else frozenset(self._topic.end)

    def _stored_first(self, move: OffsetCommit, now_ms: int) -> bool:
        """Store, or connect again if another replica was quicker, as it may be in a rebalance."""
        try:
            self._store(move, now_ms)
        except ConflictError:
            self.connect(now_ms)
            return False
        return True

    def poll(self, timeout_s: float, now_ms: int) -> None:
        if self._assigned() != self._share:
            self.connect(now_ms)
        records = self.client.poll(timeout_s)
        if records.messages:
            # The clock was read before the wait, which is far inside the allowance for skew.
            self._hold(records, now_ms)
            self._held_messages += len(records.messages)
            if now_ms >= self._sample_due_ms:
                self._sample += records.messages[: SAMPLE_MESSAGES - len(self._sample)]
        self._positions.update(records.positions)
        for partition, landmarks in records.landmarks.items():
            self._landmarks[partition] += landmarks

    @property
    def full(self) -> bool:
        return self._held_messages >= self._batch_messages

    def commit(self, now_ms: int) -> bool:
        """Return whether that shows reading to work: it has moved on, or has nothing to read."""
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
            move = OffsetCommit(topic.name, topic.id, self._stored, moved, landmarks=landmarks)
            if not self._stored_first(move, now_ms):
                return False
            self._stored, self._held_messages = {**self._stored, **moved}, 0
            (self.member or self.client).report(self._stored)
        self._check_fields(now_ms)

        everyones = self._offsets(topic.name).get(topic.id, {}) if self.member else self._stored
        if topic.end.keys() != self._topic.end.keys() or self._stored.items() - everyones.items():
            self.connect(now_ms)  # partitions were added, or the store has other offsets than ours
        else:
            self._note_progress(topic, everyones, now_ms)
        return bool(moved) or all(at >= topic.end.get(p, 0) for p, at in self._stored.items())

    def _count_messages(self, accepted: int, rejected: Counter[str], now_ms: int) -> None:
        for reason in sorted(rejected.keys() - self.rejected.keys()):
            self._warn(f"Rejecting messages as {reason}: {REJECTIONS[reason]}.")
        self.rejected += rejected
        self.recent.add(MessageCounts(accepted, rejected), now_ms)

    def _check_fields(self, now_ms: int) -> None:
        if not self._sample:
            return
        problems = self._problems_in(self._sample)
        for problem in problems:
            if problem not in self.field_problems:
                self._warn(problem)
        self.field_problems, self._sample, self._sample_due_ms = problems, [], now_ms + MINUTE

    def _note_progress(self, topic: Topic, stored: Offsets, now_ms: int) -> None:
        """Lag is never zero under steady traffic, so compare with the ends of a moment ago."""

        def lag(ends: Offsets) -> int:
            return sum(max(0, end - stored.get(partition, 0)) for partition, end in ends.items())

        self.lag_messages = lag(topic.end)
        if len(self._targets) < MAX_TARGETS:
            self._targets.append((now_ms, topic.end))
        while self._targets and not lag(self._targets[0][1]):
            sampled_ms, _ = self._targets.popleft()
            self.caught_up_ms = sampled_ms if self.lag_messages else now_ms

    def _warn(self, problem: str) -> None:
        log.warning("%s: %s", self.name, problem)
