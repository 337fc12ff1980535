"""Hold a file's rows as columns: each one's values, its time and its outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.predictions import OutcomeCodes, Predictions
from streamdrift.core.values.arrays import Ints

NOT_JUDGED = (
    255  # the outcome of a prediction that is too recent, and of all if there are no labels
)


@dataclass(frozen=True)
class LabelledEvents:
    """Events with the time and the outcome of each. Both arrays have shape (events,)."""

    batch: EventBatch
    times: Ints  # UNREADABLE_TIME where a row has none and none is needed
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
        return cls(
            EventBatch.join([each.batch for each in parts]),
            np.hstack([each.times for each in parts]),
            np.hstack([each.outcome_codes for each in parts]),
        )

    def outcomes(self, reference: CompiledBaseline) -> OutcomeCounts | None:
        """Count the outcomes, or return None if no row is judged."""
        if not (judged := self.outcome_codes != NOT_JUDGED).any():
            return None
        predictions = Predictions.of(reference, self.batch.where(judged), self.times[judged])
        return OutcomeCounts.of(reference, predictions, self.outcome_codes[judged])
