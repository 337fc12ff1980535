"""Decide where to resume a topic, so that no new message is skipped and none is counted twice.

The stored offsets are trusted only if Kafka still holds the messages that were counted last. If
it does not, leader epochs show exactly where its log parted from the one that was read. Epochs
mean nothing in another cluster, and are used twice by a broker that is restored from a backup. In
those cases Kafka's timestamps are the best guide.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streamdrift.core.values.times import MINUTE
from streamdrift.inputs.kafka.client import Client, Topic
from streamdrift.inputs.kafka.landmarks import NO_EPOCH, Landmark, thinned

MAX_OFFSETS_BACK = 100  # for the message before an offset, past the markers of transactions
SEARCH_STEP_MESSAGES = 2000
MAX_SEARCHED_MESSAGES = 100_000  # for one landmark, in a topic that has a new id
MAX_DISORDER_MS = MINUTE  # the search ends where all timestamps are this much past the landmark's

_DELETED = (
    "Messages may have been missed: Kafka no longer holds the position that was reached. "
    "Reading on from the earliest message."
)
_LOST_TAIL = (
    "Messages may have been missed: the broker has lost its newest messages. Those that were "
    "counted stay counted. Reading on from where its log now differs."
)
_LOST_TAIL_UNCERTAIN = (
    "Messages may have been missed or counted twice: Kafka no longer holds the messages that were "
    "counted last, and leader epochs do not show where its log differs. Reading on from the first "
    "message that seems new."
)
_PARTIAL_COPY = (
    "Messages may have been missed or counted twice: the topic has a new id, and is a copy that "
    "lacks the messages that were counted last. Reading on from the first with a later timestamp."
)
_UNRECOGNISED = (
    "Messages may have been missed or counted twice: the topic has a new id, and none of the "
    "counted messages was recognised in it. Reading it from its start. If it was deleted and made "
    "again, what was unread is lost. If it is a copy, what it holds is counted again."
)


@dataclass(frozen=True)
class Position:
    """The next offset to read. Its last landmark, if it has any, is the message before it."""

    offset: int
    landmarks: Sequence[Landmark] = ()


Positions = Mapping[int, Position]  # by partition


@dataclass(frozen=True)
class Resumption:
    """Where each partition is to be read from, and what may have been missed on the way."""

    positions: dict[int, Position] = field(default_factory=dict)
    gaps: set[str] = field(default_factory=set)  # what may have happened, in the words of the log
    former_id: str | None = None  # the id under which the same messages were read until now

    def add(self, partition: int, position: Position, gap: str | None) -> None:
        self.positions[partition] = position
        if gap:
            self.gaps.add(gap)


def resume(client: Client, topic: Topic, stored: Mapping[str, Positions]) -> Resumption:
    """Decide where each partition is read from, given the positions under each id it has had."""
    partitions = [_Partition(client, topic, number) for number in topic.end]
    if topic.id in stored:
        return _resume_same_topic(partitions, stored[topic.id], may_be_new=not topic.id)

    former_ids = sorted(stored, key=lambda each: _likelihood(topic, each, stored[each]))
    for former_id in reversed(former_ids):
        if resumption := _resume_copy(partitions, stored[former_id], former_id):
            return resumption
    if former_ids and not (topic.id and former_ids[-1]):
        # An upgrade of the brokers gives ids to existing topics, and a rollback takes them away.
        former_id = former_ids[-1]
        same = _resume_same_topic(partitions, stored[former_id], may_be_new=True)
        return Resumption(same.positions, same.gaps, former_id)
    from_start = {number: Position(offset) for number, offset in topic.earliest.items()}
    return Resumption(from_start, {_UNRECOGNISED} if stored else set())


def _likelihood(topic: Topic, former_id: str, positions: Positions) -> tuple[bool, int, bool, int]:
    """Rank a former id by how likely it is to be the one that was read last.

    Positions under the empty id are deleted once the topic has an id, so they are never stale.
    """
    timestamps = [each.timestamp_ms for at in positions.values() for each in at.landmarks]
    fits = all(at.offset <= topic.end.get(number, -1) for number, at in positions.items())
    progress = sum(at.offset for at in positions.values())
    return not former_id, max(timestamps, default=-1), fits, progress


def _resume_same_topic(
    partitions: Sequence["_Partition"], stored: Positions, may_be_new: bool
) -> Resumption:
    """Resume under the same offsets. With `may_be_new`, no id rules out a re-created topic."""
    resumption = Resumption()
    for partition in partitions:
        position = stored.get(partition.number, Position(0))
        resumption.add(partition.number, *partition.resume(position, may_be_new))
    return resumption


def _resume_copy(
    partitions: Sequence["_Partition"], stored: Positions, former_id: str
) -> Resumption | None:
    """Resume after the counted messages, or return None if the topic holds none of them."""
    positions = [stored.get(partition.number, Position(0)) for partition in partitions]
    matches = [
        partition.find_newest(position.landmarks)
        for partition, position in zip(partitions, positions, strict=True)
    ]
    if not any(matches):
        return None
    resumption = Resumption(former_id=former_id)
    for partition, position, match in zip(partitions, positions, matches, strict=True):
        resumption.add(partition.number, *partition.resume_copy(position, match))
    return resumption


class _Partition:
    """One partition as Kafka holds it now."""

    def __init__(self, client: Client, topic: Topic, number: int) -> None:
        self._client, self._topic, self.number = client, topic.name, number
        self._earliest, self._end = topic.earliest[number], topic.end[number]
        self._leader_epoch = topic.leader_epochs.get(number, NO_EPOCH)

    def resume(self, stored: Position, may_be_new: bool) -> tuple[Position, str | None]:
        """Return where to resume under the same offsets, and the gap if there is one."""
        if stored.offset < self._earliest:
            return Position(self._earliest), _DELETED
        if not stored.landmarks:
            if stored.offset <= self._end:
                return self._position(stored.offset), None
            if may_be_new:
                return Position(self._earliest), _LOST_TAIL_UNCERTAIN
            return self._position(self._end), _LOST_TAIL_UNCERTAIN
        if self._is_intact(stored):
            return stored, None
        return self._resume_after_loss(stored, may_be_new)

    def _is_intact(self, stored: Position) -> bool:
        """Return whether the log still agrees with the last message that was counted."""
        if stored.offset > self._end:
            return False
        last, found = stored.landmarks[-1], self._message_before(stored.offset)
        if found is None:
            return True  # retention or compaction has removed all that could be compared
        if found.offset < last.offset:  # compaction may have removed the last message alone
            return found.leader_epoch <= last.leader_epoch
        return found.offset == last.offset and found.same_message(last)

    def _resume_after_loss(self, stored: Position, may_be_new: bool) -> tuple[Position, str]:
        """Find where the log parted from the one that was read: between `low` and `high`."""
        low, high = self._earliest, min(stored.offset, self._end)
        survivors: Sequence[Landmark] = ()
        replaced_at = None  # the lowest offset that is known to hold another message now
        for index, counted in reversed(list(enumerate(stored.landmarks))):
            if found := self._message_at(counted.offset):
                if found.same_message(counted):
                    low, survivors = counted.offset + 1, stored.landmarks[: index + 1]
                    break
                replaced_at = counted.offset
        if len(survivors) == len(stored.landmarks):  # only what followed the last message is lost
            return Position(low, survivors), _LOST_TAIL

        may_be_new = may_be_new and not survivors
        last_epoch = stored.landmarks[-1].leader_epoch
        if NO_EPOCH < last_epoch < self._leader_epoch and not may_be_new:
            offset = self._end_of_epoch(last_epoch, low, high)
            if replaced_at is None or offset <= replaced_at:
                return self._position(offset, survivors), _LOST_TAIL

        offset = max(low, self._first_later_than(stored.landmarks))
        if replaced_at is not None and offset > replaced_at:
            offset = low  # the new messages have old timestamps
        elif may_be_new and offset >= high:
            offset = low
        return self._position(min(offset, high), survivors), _LOST_TAIL_UNCERTAIN

    def resume_copy(
        self, stored: Position, match: tuple[Landmark, Landmark] | None
    ) -> tuple[Position, str | None]:
        """Return where to resume in a copy, given what `find_newest` found in it."""
        if not stored.landmarks:
            return Position(self._earliest), None
        if match is None:
            if stored.offset == self._earliest:  # what was counted has expired, and nothing else
                return Position(self._earliest), None
            return self._position(self._first_later_than(stored.landmarks)), _PARTIAL_COPY
        counted, found = match
        same_offsets = counted.offset == found.offset
        older = stored.landmarks[: stored.landmarks.index(counted)] if same_offsets else ()
        if counted == stored.landmarks[-1]:
            return Position(found.offset + 1, [*older, found]), None
        offset = max(found.offset + 1, self._first_later_than(stored.landmarks))
        return self._position(offset, [*older, found]), _PARTIAL_COPY

    def find_newest(self, landmarks: Sequence[Landmark]) -> tuple[Landmark, Landmark] | None:
        """Return the newest landmark that this partition holds, as it was counted and as it is."""
        for counted in reversed(landmarks):
            if found := self._find(counted):
                return counted, found
        return None

    def _find(self, counted: Landmark) -> Landmark | None:
        """Look for a message under its old offset, and then from its timestamp on."""
        found = self._message_at(counted.offset)
        if found and found.same_message(counted):
            return found
        start = self._first_at(counted.timestamp_ms)
        for _ in range(MAX_SEARCHED_MESSAGES // SEARCH_STEP_MESSAGES):
            messages = self._peek(start, self._end, SEARCH_STEP_MESSAGES)
            for message in messages:
                if message.same_message(counted):
                    return message
            if all(each.timestamp_ms > counted.timestamp_ms + MAX_DISORDER_MS for each in messages):
                break
            start = messages[-1].offset + 1
        return None

    def _end_of_epoch(self, epoch: int, low: int, high: int) -> int:
        """Bisect for the offset that follows the last message of this epoch or an earlier one."""
        while low < high:
            middle = (low + high) // 2
            found = self._peek(middle, high, 1)
            if found and found[0].leader_epoch <= epoch:
                low = found[0].offset + 1
            else:
                high = middle
        return low

    def _first_later_than(self, landmarks: Sequence[Landmark]) -> int:
        return self._first_at(max(each.timestamp_ms for each in landmarks) + 1)

    def _first_at(self, timestamp_ms: int) -> int:
        """Return the first offset with this timestamp or a later one, or else the end."""
        offset = self._client.offset_at(self._topic, self.number, max(0, timestamp_ms))
        return self._end if offset is None else min(offset, self._end)

    def _position(self, offset: int, older: Sequence[Landmark] = ()) -> Position:
        """Make a position whose last landmark is the message that now precedes it."""
        previous = self._message_before(offset)
        return Position(offset, thinned([*older, previous]) if previous else ())

    def _message_at(self, offset: int) -> Landmark | None:
        found = self._peek(offset, offset + 1, 1)
        return found[0] if found else None

    def _message_before(self, offset: int) -> Landmark | None:
        found = self._peek(offset - MAX_OFFSETS_BACK, offset, MAX_OFFSETS_BACK)
        return found[-1] if found else None

    def _peek(self, start: int, stop: int, limit: int) -> list[Landmark]:
        offsets = range(max(start, self._earliest), min(stop, self._end))
        return self._client.peek(self._topic, self.number, offsets, limit) if offsets else []
