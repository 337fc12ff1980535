"""A file's rows: each one's values, its time, and what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.predictions import OutcomeCodes, Predictions
from streamdrift.core.values.arrays import Ints

NOT_JUDGED = 255  # the fate of a prediction that is too recent, and of all if there are no labels


@dataclass(frozen=True)
class LabelledEvents:
    batch: EventBatch
    times: Ints  # UNREADABLE, unless times are needed, where there is none
    outcome_codes: OutcomeCodes

    def __len__(self) -> int:
        return self.times.size

    def take(self, rows: Ints) -> Self:
        return type(self)(self.batch.take(rows), self.times[rows], self.outcome_codes[rows])

    def between(self, start: int, stop: int) -> Self:
        rows = slice(start, stop)
        return type(self)(
            self.batch.between(start, stop), self.times[rows], self.outcome_codes[rows]
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        times, outcome_codes = (
            [each.times for each in parts],
            [each.outcome_codes for each in parts],
        )
        return cls(
            EventBatch.join([e.batch for e in parts]), np.hstack(times), np.hstack(outcome_codes)
        )

    def outcomes(self, reference: CompiledBaseline) -> OutcomeCounts | None:
        if not (judged := self.outcome_codes != NOT_JUDGED).any():
            return None
        predictions = Predictions.of(reference, self.batch.where(judged), self.times[judged])
        return OutcomeCounts.of(reference, predictions, self.outcome_codes[judged])
