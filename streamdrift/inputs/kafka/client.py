"""Define what the monitor needs of a Kafka client, whichever library is under it."""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from streamdrift.core.values.arrays import Ints
from streamdrift.errors import InputError, StreamdriftError, nearest
from streamdrift.inputs.kafka.landmarks import Landmark

TIMEOUT_S = 8
POLL_MESSAGES = 500  # decoding is quickest while a poll's objects fit the processor's cache
PREFETCH_BYTES = 8 << 20
PEEK_BYTES = 128 << 10  # a larger batch of messages is still fetched whole
PEEK_WAIT_MS = 10  # a fetch that waits at the end of one partition delays a peek at the next

Offsets = Mapping[int, int]  # the next offset to read, by partition


class BrokerError(StreamdriftError):
    """Kafka failed or did not answer. Reading must start again from the stored offsets."""

    def __init__(self, servers: Sequence[str], cause: str) -> None:
        super().__init__(f"Kafka at {','.join(servers)}: {cause}")

    @classmethod
    def unreachable(cls, servers: Sequence[str]) -> "BrokerError":
        return cls(
            servers,
            f"no answer within {TIMEOUT_S} s. Check the address, that the broker is running, "
            "that the address it advertises can be reached from here, and that `kafka.security` "
            "suits its listener.",
        )


class NoTopicError(InputError):
    """The topic does not exist. The message suggests a similar name."""

    def __init__(self, topic: str, existing: Iterable[str]) -> None:
        match = nearest(topic, existing)
        remedy = f"Did you mean {match!r}?" if match else "Create it, or correct the name."
        super().__init__(f"Kafka has no topic {topic!r}. {remedy}")


def with_header_frame(value: bytes | None, headers: Any) -> bytes | None:
    """Put a schema's id in front of the message, if it travelled in a header."""
    frame: bytes | None = dict(headers or ()).get("__value_schema_id")
    return frame + value if frame and value else value


@dataclass(frozen=True)
class Topic:
    """A topic's id and offsets at one moment."""

    name: str
    id: str  # changes when the topic is made again; empty on brokers before 2.8
    earliest: Offsets
    end: Offsets  # stops at an open transaction
    leader_epochs: Mapping[int, int] = field(default_factory=dict)  # by partition, where known

    @classmethod
    def from_offsets(
        cls, name: str, topic_id: str, first: Mapping[int, Any], last: Mapping[int, Any]
    ) -> "Topic":
        """Build one from either client's lists of the earliest and the latest offsets."""
        earliest = {partition: each.offset for partition, each in first.items()}
        end = {partition: each.offset for partition, each in last.items()}
        epochs = {
            partition: each.leader_epoch
            for partition, each in last.items()
            if each.leader_epoch is not None
        }
        return cls(name, topic_id, earliest, end, epochs)


@dataclass(frozen=True)
class Records:
    """The messages of one poll, and the offsets that follow them."""

    messages: Sequence[bytes | None]
    timestamps: Ints  # shape (messages,), in epoch ms, or -1 for none
    positions: Offsets  # can move with no message, past a transaction's marker
    # The first and the last message from each partition.
    landmarks: Mapping[int, Sequence[Landmark]] = field(default_factory=dict)

    @classmethod
    def empty_after(cls, timeout_s: float) -> "Records":
        """Wait, and return no messages. A client with no partition polls this way."""
        time.sleep(timeout_s)
        return cls([], np.empty(0, np.int64), {})


class Client(Protocol):
    """A client for one thread. It reads only committed records, and that creates no topic."""

    name: str

    def describe(self, topic: str) -> Topic:
        """Return the topic's id and offsets, or raise `NoTopicError`."""

    def read_from(self, topic: str, offsets: Offsets) -> None:
        """Forget whatever was fetched, and start at these offsets. There may be none."""

    def poll(self, timeout_s: float) -> Records:
        """Return up to POLL_MESSAGES messages. There may be none."""

    def peek(self, topic: str, partition: int, offsets: range, limit: int) -> list[Landmark]:
        """Describe up to `limit` messages in a range of offsets that the partition holds."""

    def offset_at(self, topic: str, partition: int, timestamp_ms: int) -> int | None:
        """Return the first offset with this timestamp or a later one, if there is any."""

    def report(self, offsets: Offsets) -> None:
        """Commit to Kafka's group, without waiting. Only lag tools read these."""

    def send(self, topic: str, messages: Iterable[bytes]) -> None:
        """Return once the broker has them all."""

    def close(self) -> None:
        """Drop all connections. The next call makes new ones."""
