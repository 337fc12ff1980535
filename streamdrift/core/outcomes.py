"""Predictions counted by what became of them. Like all counts, these merge by addition."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.arrays import Ints
from streamdrift.core.loans import Loans
from streamdrift.core.predictions import BAD, Fates, Predictions
from streamdrift.core.reference import Reference


@dataclass(frozen=True)
class Outcomes:
    """Every field is an array or a sketch of loans. This is a stored format."""

    fates: Ints  # predictions by fate
    bad_loans: Loans

    @classmethod
    def of(cls, reference: Reference, predictions: Predictions, fates: Fates) -> Self:
        return cls(np.bincount(fates, minlength=4), Loans.of(predictions.loans[fates == BAD]))

    def __add__(self, other: "Outcomes") -> "Outcomes":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Outcomes(*(ours + theirs for ours, theirs in pairs))
