"""Read labels from a file's values or a message's fields, and keep them as columns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Self

import numpy as np

from streamdrift.core.outcomes.predictions import BAD, GOOD, UNLABELLED, OutcomeCodes
from streamdrift.core.schema.baseline import LabelDefinition
from streamdrift.core.values.arrays import Columnar, Ints, Mask
from streamdrift.core.values.loans import NO_ID, Hashes, hash_ids
from streamdrift.core.values.parsing import BLANKS, category
from streamdrift.core.values.times import ABSENT_TIME, day_start, instants, local_days

LABEL_REJECTIONS = {
    "label_unreadable": "the label is not one whole JSON object or Avro record",
    "label_no_id": "the label has no id",
    "label_unknown_value": "the label's value is none of the baseline's good or bad values",
    "label_bad_time": "the outcome's date is unreadable or in the future, or a default has none",
}

_SYNONYMS = {"1": "true", "true": "1", "0": "false", "false": "0"}
# The time of a good label without a date, as in a table that only has a date of default. It says
# that the loan is good after every prediction, and it cures no default.
NEVER_MS = 7_258_118_400_000  # the year 2200


@dataclass(frozen=True)
class Labels(Columnar):
    """Labels in order of arrival. Every array has shape (labels,)."""

    loans: Hashes
    times: Ints  # when the outcome happened; ABSENT_TIME if it is not dated
    bad: Mask
    sent: Ints  # the newest label is the one sent last or, among equals, the last to arrive
    padded: Hashes  # for an id with leading zeros, its hash with them; otherwise NO_ID

    @classmethod
    def none(cls) -> Self:
        loans, times = np.empty(0, np.uint64), np.empty(0, np.int64)
        return cls(loans, times, np.empty(0, bool), times, loans)

    def under_both_hashes(self) -> Self:
        """Repeat each label of a zero-padded id under the hash that includes the zeros.

        State format 2 stored predictions under that hash, and a hash cannot be converted.
        """
        padded = self.where((self.padded != NO_ID) & (self.padded != self.loans))
        return self.join([self, replace(padded, loans=padded.padded)]) if len(padded) else self

    def defaults_hashed_with_zeros(self) -> Hashes:
        """Return the loans of the dated defaults that state format 2 stored."""
        return self.where(self.bad & (self.times >= 0) & (self.padded == self.loans)).loans

    @property
    def sent_ms(self) -> int:
        return int(self.sent.max(initial=0))

    def dated(self) -> Self:
        """Return the labels that state when the outcome happened."""
        return self.where((self.times >= 0) & (self.times < NEVER_MS))

    @property
    def dated_ms(self) -> int:
        """How far dated outcomes have got. Old ones that are sent today say nothing about today."""
        dated = self.dated()
        return int(np.minimum(dated.times, dated.sent).max(initial=0))


def meanings(good: Iterable[str], bad: Iterable[str]) -> dict[str | None, int]:
    """Map each label value to GOOD or BAD. 1 also stands for true, and 0 for false."""
    given = dict.fromkeys(good, GOOD) | dict.fromkeys(bad, BAD)
    synonyms = {_SYNONYMS.get(name, name): code for name, code in given.items()}
    return dict([*synonyms.items(), *given.items()])


def read_labels(
    known: LabelDefinition,
    ids: Sequence[object],
    values: Sequence[object],
    dates: Sequence[object] | None,
    zone: tzinfo,
    sent: Ints | None = None,
    latest_ms: int = NEVER_MS,
) -> tuple[Labels, Counter[str]]:
    """Parse the labels' fields, which must be scalars, and pass them to `usable_labels`."""
    code_of = meanings(known.good, known.bad)
    codes = (code_of.get(category(value), UNLABELLED) for value in values)
    outcome_codes = np.fromiter(codes, np.uint8, len(ids))
    times = None
    if dates is not None:
        blank = [each is None or each in BLANKS for each in dates]
        times = np.where(blank, ABSENT_TIME, instants(dates, zone))
    loans, with_zeros = hash_ids(ids), hash_ids(ids, keep_zeros=True)
    padded = np.where(with_zeros == loans, np.uint64(NO_ID), with_zeros)
    return usable_labels(loans, outcome_codes, times, zone, sent, latest_ms, padded)


def usable_labels(
    loans: Hashes,
    outcome_codes: OutcomeCodes,
    dates: Ints | None,
    zone: tzinfo,
    sent: Ints | None = None,
    latest_ms: int = NEVER_MS,
    padded: Hashes | None = None,
) -> tuple[Labels, Counter[str]]:
    """Return the usable labels, and how many were rejected for each reason."""
    if dates is None:
        times = np.full(loans.size, ABSENT_TIME)
    else:
        times = _outcome_times(dates, zone, latest_ms)
        times[(dates == ABSENT_TIME) & (outcome_codes == GOOD)] = NEVER_MS
    rejected: Counter[str] = Counter()
    usable = np.ones(loans.size, dtype=bool)
    for reason, faulty in (
        ("label_no_id", loans == NO_ID),
        ("label_unknown_value", outcome_codes == UNLABELLED),
        ("label_bad_time", (times < 0) & (dates is not None)),
    ):
        rejected[reason] = int((usable & faulty).sum())
        usable &= ~faulty
    sent = np.zeros_like(times) if sent is None else sent
    padded = np.zeros_like(loans) if padded is None else padded
    labels = Labels(loans, times, outcome_codes == BAD, sent, padded)
    return labels.where(usable), +rejected  # the plus drops the counts of 0


def _outcome_times(dates: Ints, zone: tzinfo, latest_ms: int) -> Ints:
    """Drop the dates after `latest_ms`, and move each bare date to the end of its day.

    A score made that morning then comes before the outcome.
    """
    times = np.where(dates > latest_ms, ABSENT_TIME, dates)
    days, bare = local_days(times, zone)
    distinct, at = np.unique(days[bare], return_inverse=True)
    times[bare] = np.array([day_start(day + 1, zone) - 1 for day in distinct.tolist()])[at]
    return times
