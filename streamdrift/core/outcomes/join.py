"""What became of each prediction."""

from dataclasses import dataclass
from datetime import UTC, tzinfo

import numpy as np

from streamdrift.core.arrays import Ints, Mask
from streamdrift.core.loans import NO_ID, Hashes
from streamdrift.core.outcomes.labels import Labels
from streamdrift.core.outcomes.predictions import BAD, GOOD, IN_DEFAULT, UNLABELLED, Fates
from streamdrift.core.times import DAY


@dataclass(frozen=True)
class Terms:
    dated: bool = False  # whether labels are events in a loan's life, or each names one prediction
    horizon_days: int = 90
    grace_days: int = 14
    complete_from_ms: int | None = None  # if set, no label means good from then on
    zone: tzinfo = UTC

    @property
    def wait_days(self) -> int:
        return self.horizon_days + self.grace_days

    @property
    def dated_horizon_days(self) -> int:
        """The horizon as far as it decides who is bad. Undated labels have decided that already."""
        return self.horizon_days * self.dated


def find(ordered: Hashes, loans: Hashes) -> tuple[Ints, Mask]:
    """Each loan's place among sorted ones, and whether it is really there."""
    at = ordered.searchsorted(loans)
    found = at < ordered.size
    found[found] = ordered[at[found]] == loans[found]
    return at, found


class Ledger:
    """Labels, indexed once and looked up many times."""

    def __init__(self, labels: Labels, terms: Terms) -> None:
        self._terms = terms
        labels = labels.where(labels.times >= 0) if terms.dated else labels
        self.loans, loan = np.unique(labels.loans, return_inverse=True)
        self._times, time = np.unique(labels.times * terms.dated, return_inverse=True)
        # One number orders by loan and then by date, so that one search finds both.
        keys = loan * self._times.size + time
        newest_first = np.argsort(labels.sent, kind="stable")[::-1]
        self._keys, winners = np.unique(keys[newest_first], return_index=True)
        self._bads_before = np.append(0, labels.bad[newest_first[winners]].cumsum())

    def fates(self, loans: Hashes, times: Ints, ends: Ints | None = None) -> Fates:
        """`ends` are where the horizons end, if not a fixed number of days on."""
        fates = np.full(loans.size, UNLABELLED, np.uint8)
        at, found = find(self.loans, loans)
        if self._terms.dated:
            ends = times + self._terms.horizon_days * DAY if ends is None else ends
            fates[found] = self._by_date(at[found], times[found], ends[found])
        else:
            fates[found] = np.where(self._any_bad(at[found], at[found] + 1), BAD, GOOD)
        if (complete_from := self._terms.complete_from_ms) is not None:
            fates[(fates == UNLABELLED) & (loans != NO_ID)] = GOOD
            fates[times < complete_from] = UNLABELLED  # or its defaults would be judged alone
        return fates

    def _by_date(self, loan: Ints, times: Ints, ends: Ints) -> Ints:
        def first_after(moments: Ints) -> Ints:
            return self._keys.searchsorted(lowest + self._times.searchsorted(moments, "right"))

        lowest = loan * self._times.size
        start, stop = (self._keys.searchsorted(key) for key in (lowest, lowest + self._times.size))
        later, beyond = first_after(times), first_after(ends)
        in_default = self._any_bad(np.maximum(start, later - 1), later)
        tests = [in_default, self._any_bad(later, beyond), later < stop]
        return np.select(tests, [IN_DEFAULT, BAD, GOOD], UNLABELLED)

    def _any_bad(self, start: Ints, stop: Ints) -> Mask:
        return self._bads_before[stop] > self._bads_before[start]
