"""The categories that events bring and the baseline never had."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Self

from streamdrift.core.loans import NO_ID

LOANS_TO_NAME = 10
MOST_NAMES = 20


@dataclass(frozen=True)
class Sighting:
    """The events that showed one unseen category."""

    events: int
    anonymous: int
    loans: frozenset[int]  # no more hashes than it takes to allow the name

    @classmethod
    def of(cls, hashes: Sequence[int]) -> Self:
        loans = frozenset(sorted(set(hashes) - {NO_ID})[:LOANS_TO_NAME])
        return cls(len(hashes), hashes.count(NO_ID), loans)

    def __add__(self, other: "Sighting") -> "Sighting":
        loans = frozenset(sorted(self.loans | other.loans)[:LOANS_TO_NAME])
        return Sighting(self.events + other.events, self.anonymous + other.anonymous, loans)

    @property
    def may_be_named(self) -> bool:
        """A value that few loans show might be somebody's name or number, in the wrong field."""
        return len(self.loans) + self.anonymous >= LOANS_TO_NAME


Sightings = Mapping[tuple[int, str], Sighting]  # by the feature's row and the category


def merge_sightings(one: Sightings, other: Sightings) -> Sightings:
    """Add them up, and keep each feature's most frequent names."""
    if not other:
        return one
    merged = {
        **one,
        **{key: one[key] + each if key in one else each for key, each in other.items()},
    }
    ranked = sorted(merged, key=lambda key: (key[0], -merged[key].events, key[1]))
    by_feature = (list(keys)[:MOST_NAMES] for _, keys in groupby(ranked, lambda key: key[0]))
    return {key: merged[key] for keys in by_feature for key in keys}
