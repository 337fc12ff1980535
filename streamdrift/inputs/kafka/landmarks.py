"""Landmarks are a few of the messages that were read, by which a partition is recognised later.

An offset alone proves nothing. A broker that loses its newest messages gives their offsets to
others, and a mirror holds the same messages under other offsets.
"""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

NO_EPOCH = -1


class Landmark(NamedTuple):
    """One message, without its content. The fields' order is part of the state format."""

    offset: int
    leader_epoch: int
    timestamp_ms: int
    checksum: int

    def same_message(self, other: "Landmark") -> bool:
        """Compare what a mirror preserves, which is neither the offset nor the epoch."""
        return (self.timestamp_ms, self.checksum) == (other.timestamp_ms, other.checksum)


def landmark(
    offset: int, leader_epoch: int | None, timestamp_ms: int | None, value: bytes | None
) -> Landmark:
    """Describe a message in the same way, whichever client read it."""
    return Landmark(
        offset,
        NO_EPOCH if leader_epoch is None else leader_epoch,
        -1 if timestamp_ms is None else timestamp_ms,
        zlib.crc32(value or b""),
    )


def thinned(landmarks: Sequence[Landmark]) -> list[Landmark]:
    """Keep the newest landmark, and the oldest within each power of 4 of offsets behind it.

    They are given and returned oldest first. A billion messages leave at most 17.
    """
    kept: dict[int, Landmark] = {}
    for each in landmarks:
        distance = landmarks[-1].offset - each.offset
        kept.setdefault((distance.bit_length() + 1) // 2, each)
    return list(kept.values())


def to_json(landmarks: Sequence[Landmark]) -> str:
    return msgspec.json.encode(landmarks).decode()


def from_json(text: str) -> list[Landmark]:
    return msgspec.json.decode(text, type=list[Landmark])
