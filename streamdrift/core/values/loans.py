"""Hash loan ids, and estimate the number of distinct loans in bounded space."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from streamdrift.core.values.parsing import BLANKS, INVALID_CATEGORY, category

Hashes = NDArray[np.uint64]

NO_ID = 0
_NO_IDS = BLANKS | {INVALID_CATEGORY}
REGISTERS = 2048  # gives a standard error of 2.3%
_RANK_BITS = 53  # a hash's low bits give its rank, and the other 11 choose its register


def hash_ids(ids: Sequence[object], keep_zeros: bool = False) -> Hashes:
    """Hash each id. A whole number is one loan however it is spelled: 123, 123.0 or "00123".

    Any other id is text, so "1001.1" and "1001.10" are two loans. With `keep_zeros`, leading zeros
    count, as they do in the predictions that state format 2 stored.
    """
    texts: Iterable[str] = map(str.strip, map(str, ids))
    texts = (_whole_number(text) if "." in text or "+" in text else text for text in texts)
    if not keep_zeros:
        texts = (text.lstrip("0") or "0" if text.isdigit() else text for text in texts)
    hashes = (
        NO_ID if text in _NO_IDS else xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"))
        for text in texts
    )
    return np.fromiter(hashes, np.uint64, len(ids))


def hash_ids_as_stored(ids: Sequence[object], hashed_with_zeros: Hashes) -> Hashes:
    """Hash the ids of new predictions, but keep the zeros of the loans in a sorted array.

    Those loans have a default that state format 2 stored, which the prediction must still find.
    """
    loans = hash_ids(ids)
    if not hashed_with_zeros.size or not any(str(each).lstrip()[:1] == "0" for each in ids):
        return loans
    with_zeros = hash_ids(ids, keep_zeros=True)
    at = hashed_with_zeros.searchsorted(with_zeros).clip(max=hashed_with_zeros.size - 1)
    return np.where(hashed_with_zeros[at] == with_zeros, with_zeros, loans)


def _whole_number(text: str) -> str:
    """Spell 123.0 and 1.23e+02 as 123, and leave any other text as it is."""
    name = category(text) or ""
    return text if "." in name else name


@dataclass(frozen=True)
class DistinctLoans:
    """A HyperLogLog sketch (Flajolet et al., 2007) of the loans that some events came from.

    An event without an id counts as a loan of its own, in `anonymous`.
    """

    registers: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(REGISTERS, np.uint8))
    anonymous: int = 0

    @classmethod
    def of(cls, hashes: Hashes) -> Self:
        known = hashes[hashes != NO_ID]
        registers = np.zeros(REGISTERS, np.uint8)
        _, bits = np.frexp((known & np.uint64(2**_RANK_BITS - 1)).astype(np.float64))
        ranks = (_RANK_BITS + 1 - bits).astype(np.uint8)  # leading zeros, plus one
        np.maximum.at(registers, (known >> np.uint64(_RANK_BITS)).astype(np.intp), ranks)
        return cls(registers, hashes.size - known.size)

    @classmethod
    def join(cls, parts: Sequence["DistinctLoans"]) -> Self:
        registers = np.maximum.reduce([each.registers for each in parts])
        return cls(registers, sum(each.anonymous for each in parts))

    def __add__(self, other: "DistinctLoans") -> "DistinctLoans":
        return DistinctLoans(
            np.maximum(self.registers, other.registers), self.anonymous + other.anonymous
        )

    def share_of(self, events: int) -> float:
        """Return the distinct loans per event: what one event is worth as independent evidence."""
        if self.anonymous >= events:
            return 1.0
        distinct = 0.7209 * REGISTERS**2 / np.exp2(-self.registers.astype(np.float64)).sum()
        unused = REGISTERS - np.count_nonzero(self.registers)
        if distinct <= 2.5 * REGISTERS and unused:  # linear counting is better for small sets
            distinct = REGISTERS * np.log(REGISTERS / unused)
        return min(1.0, float(distinct + self.anonymous) / events)
