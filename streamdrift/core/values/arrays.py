"""Name the array types that the core passes around, and keep tables as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Columnar:
    """A base class for tables. Every field is an array of shape (..., rows)."""

    def __len__(self) -> int:
        return int(next(iter(vars(self).values())).shape[-1])

    def take(self, rows: Ints) -> Self:
        return type(self)(*(array.take(rows, axis=-1) for array in vars(self).values()))

    def between(self, start: int, stop: int) -> Self:
        return type(self)(*(array[..., start:stop] for array in vars(self).values()))

    def where(self, wanted: Mask) -> Self:
        return self if wanted.all() else self.take(np.flatnonzero(wanted))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in columns))
