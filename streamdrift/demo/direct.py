"""Stand in for Kafka, so that the demo runs without the `fast` extra."""

import time
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from streamdrift.inputs.kafka.client import POLL_MESSAGES, Offsets, Records, Topic
from streamdrift.inputs.kafka.landmarks import Landmark
from streamdrift.monitor.supervisor import clock_ms


class DirectClient:
    """A `Client` whose topics are lists of messages and timestamps, with one partition each."""

    name = "a queue in memory (the `fast` extra adds a broker)"

    def __init__(self, topics: defaultdict[str, list[tuple[bytes, int]]]) -> None:
        self._topics = topics

    def describe(self, topic: str) -> Topic:
        return Topic(topic, "", {0: 0}, {0: len(self._topics[topic])})

    def read_from(self, topic: str, offsets: Offsets) -> None:
        self._log, self._position = self._topics[topic], offsets[0]

    def poll(self, timeout_s: float) -> Records:
        if self._position == len(self._log):
            time.sleep(timeout_s)
        records = self._log[self._position : self._position + POLL_MESSAGES]
        self._position += len(records)
        timestamps = np.array([timestamp for _, timestamp in records], dtype=np.int64)
        return Records([message for message, _ in records], timestamps, {0: self._position})

    def peek(self, topic: str, partition: int, offsets: range, limit: int) -> list[Landmark]:
        """A queue in memory loses nothing, so it offers no landmarks to check."""
        return []

    def offset_at(self, topic: str, partition: int, timestamp_ms: int) -> int | None:
        """Only landmarks are looked up by time, and there are none."""
        return None

    def report(self, offsets: Offsets) -> None:
        """There is no group to report to."""

    def send(self, topic: str, messages: Iterable[bytes]) -> None:
        self._topics[topic].extend([(message, clock_ms()) for message in messages])

    def close(self) -> None:
        """There is no connection to drop."""
