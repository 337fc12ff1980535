"""Count the categories that events bring and the baseline never had."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Self

from streamdrift.core.values.loans import NO_ID
from streamdrift.core.values.privacy import MIN_LOANS_TO_NAME, digest

MAX_NAMES = 20  # for each feature


@dataclass(frozen=True)
class UnseenCategory:
    """The events that showed one unseen category."""

    events: int
    anonymous: int  # events whose loan is unknown, each of which is taken to be a different one
    loans: frozenset[int]  # no more hashes than it takes to allow the name
    name: str | None = None  # None where the store holds only the digest

    @classmethod
    def of(cls, name: str, hashes: Sequence[int]) -> Self:
        loans = frozenset(sorted(set(hashes) - {NO_ID})[:MIN_LOANS_TO_NAME])
        return cls(len(hashes), hashes.count(NO_ID), loans, name)

    def __add__(self, other: "UnseenCategory") -> "UnseenCategory":
        return UnseenCategory(
            events=self.events + other.events,
            anonymous=self.anonymous + other.anonymous,
            loans=frozenset(sorted(self.loans | other.loans)[:MIN_LOANS_TO_NAME]),
            name=self.name or other.name,
        )

    @property
    def may_be_named(self) -> bool:
        """Whether enough loans show it. A rarer value might be somebody's name or number."""
        return len(self.loans) + self.anonymous >= MIN_LOANS_TO_NAME


# The key is the feature's row and the category's digest.
UnseenCategories = Mapping[tuple[int, int], UnseenCategory]


def count_unseen(loans: Mapping[tuple[int, str], Sequence[int]]) -> UnseenCategories:
    """Count each feature's most frequent unseen categories.

    `loans` holds the loan of each event, by the feature's row and the category's name.
    """
    ranked = sorted(
        (row, -len(hashes), digest(name), name) for (row, name), hashes in loans.items()
    )
    return {
        (row, key): UnseenCategory.of(name, loans[row, name])
        for _, of_feature in groupby(ranked, itemgetter(0))
        for row, _, key, name in islice(of_feature, MAX_NAMES)
    }


def merge_unseen(one: UnseenCategories, other: UnseenCategories) -> UnseenCategories:
    """Add two sets of counts, and keep each feature's most frequent categories."""
    if not other:
        return one
    merged = dict(one)
    for key, each in other.items():
        merged[key] = one[key] + each if key in one else each
    ranked = sorted(merged, key=lambda key: (key[0], -merged[key].events, key[1]))
    by_feature = (list(keys)[:MAX_NAMES] for _, keys in groupby(ranked, lambda key: key[0]))
    return {key: merged[key] for keys in by_feature for key in keys}
