"""Where reading resumes, after changes to a log that are hard to stage on one real broker."""

import random

import pytest

from streamdrift.inputs.kafka.client import Topic
from streamdrift.inputs.kafka.landmarks import landmark, thinned
from streamdrift.inputs.kafka.resume import Position, resume


class Log:
    """One partition. Each message is a number, which is also its timestamp."""

    def __init__(self, topic_id="a", epoch=0):
        self.id, self.epoch, self.end, self.messages = topic_id, epoch, 0, []

    def append(self, numbers):
        for number in numbers:
            self.messages.append(landmark(self.end, self.epoch, number, str(number).encode()))
            self.end += 1
        return self

    def truncate(self, end, epoch):
        self.messages = [each for each in self.messages if each.offset < end]
        self.end, self.epoch = end, epoch

    def peek(self, topic, partition, offsets, limit):
        return [each for each in self.messages if each.offset in offsets][:limit]

    def offset_at(self, topic, partition, timestamp_ms):
        return next((m.offset for m in self.messages if m.timestamp_ms >= timestamp_ms), None)

    def read(self):
        """Return what the store holds once everything has been read, in polls of 70."""
        landmarks = []
        for start in range(0, len(self.messages), 70):
            poll = self.messages[start : start + 70]
            landmarks = thinned([*landmarks, poll[0], poll[-1]])
        return {self.id: {0: Position(self.end, landmarks)}}

    def resumed(self, stored):
        """Return the numbers that are read next, and whether there is a gap."""
        found = resume(self, Topic("t", self.id, {0: 0}, {0: self.end}, {0: self.epoch}), stored)
        again = resume(
            self,
            Topic("t", self.id, {0: 0}, {0: self.end}, {0: self.epoch}),
            {self.id: found.positions},
        )
        assert (again.positions[0].offset, again.gaps) == (found.positions[0].offset, set())
        unread = [m.timestamp_ms for m in self.messages if m.offset >= found.positions[0].offset]
        return unread, bool(found.gaps)


@pytest.mark.parametrize("topic_id", ["a", ""])
@pytest.mark.parametrize("new_epoch", [4, 2], ids=["a new epoch", "an epoch that is used again"])
def test_exactly_the_new_messages_follow_any_lost_tail(topic_id, new_epoch):
    rng = random.Random(1)
    for _ in range(100):
        log = Log(topic_id).append(range(400))
        log.epoch = 2
        stored = log.append(range(400, 1000)).read()
        log.truncate(rng.choice([0, 400, 999, rng.randrange(1000)]), new_epoch)
        new = list(range(1000, 1000 + rng.choice([0, 1, rng.randrange(1500)])))
        assert log.append(new).resumed(stored) == (new, True)


@pytest.mark.parametrize(("before", "after"), [("", "a"), ("a", "")])
@pytest.mark.parametrize("has_landmarks", [True, False])
def test_a_topic_that_gains_or_loses_its_id_has_no_gap(before, after, has_landmarks):
    log = Log(before).append(range(300))
    stored = log.read() if has_landmarks else {before: {0: Position(300)}}
    log.id = after
    assert log.append([300, 301]).resumed(stored) == ([300, 301], False)


@pytest.mark.parametrize(("before", "after"), [("a", "b"), ("", ""), ("", "a"), ("a", "")])
@pytest.mark.parametrize("length", [5, 300, 900])
def test_a_topic_that_was_made_again_is_read_from_its_start(before, after, length):
    stored, new = Log(before).append(range(300)).read(), list(range(1000, 1000 + length))
    assert Log(after).append(new).resumed(stored) == (new, True)


@pytest.mark.parametrize("removed", [1, 150, 300])
def test_compaction_of_the_last_counted_messages_is_no_gap(removed):
    log = Log().append(range(300))
    stored, log.epoch = log.read(), 2
    del log.messages[-removed:]
    assert log.append([300]).resumed(stored) == ([300], False)


def test_a_billion_messages_leave_few_landmarks_and_keep_both_ends():
    landmarks = []
    for offset in [*range(0, 10**9, 10**6), *range(10**9, 10**9 + 1000)]:
        landmarks = thinned([*landmarks, landmark(offset, 0, 0, b"")])
    assert len(landmarks) <= 17
    assert (landmarks[0].offset, landmarks[-1].offset) == (0, 10**9 + 999)
