"""A file's rows: each one's values, its time, and what became of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.arrays import Ints
from streamdrift.core.counting.counts import Batch
from streamdrift.core.drift.reference import Reference
from streamdrift.core.outcomes.counts import Outcomes
from streamdrift.core.outcomes.predictions import Fates, Predictions

NOT_JUDGED = 255  # the fate of a prediction that is too recent, and of all if there are no labels


@dataclass(frozen=True)
class Events:
    batch: Batch
    times: Ints  # UNREADABLE, unless times are needed, where there is none
    fates: Fates

    def __len__(self) -> int:
        return self.times.size

    def take(self, rows: Ints) -> Self:
        return type(self)(self.batch.take(rows), self.times[rows], self.fates[rows])

    def between(self, start: int, stop: int) -> Self:
        rows = slice(start, stop)
        return type(self)(self.batch.between(start, stop), self.times[rows], self.fates[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        times, fates = [each.times for each in parts], [each.fates for each in parts]
        return cls(Batch.join([e.batch for e in parts]), np.hstack(times), np.hstack(fates))

    def outcomes(self, reference: Reference) -> Outcomes | None:
        if not (judged := self.fates != NOT_JUDGED).any():
            return None
        predictions = Predictions.of(reference, self.batch.where(judged), self.times[judged])
        return Outcomes.of(reference, predictions, self.fates[judged])


def added(parts: Iterable[Outcomes | None]) -> Outcomes | None:
    given = filter(None, parts)
    first = next(given, None)
    return first and sum(given, first)
