"""What became of each prediction."""

import numpy as np

from streamdrift.core.outcomes.labels import Labels
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.outcomes.predictions import (
    BAD,
    BAD_JUST_AFTER,
    BAD_LATER,
    GOOD,
    IN_DEFAULT,
    JUST_AFTER_SHARE,
    UNLABELLED,
    OutcomeCodes,
)
from streamdrift.core.values.arrays import Ints, Mask
from streamdrift.core.values.loans import NO_ID, Hashes
from streamdrift.core.values.times import DAY


def find(ordered: Hashes, loans: Hashes) -> tuple[Ints, Mask]:
    """Each loan's place among sorted ones, and whether it is really there."""
    at = ordered.searchsorted(loans)
    found = at < ordered.size
    found[found] = ordered[at[found]] == loans[found]
    return at, found


def apply_absence(
    policy: OutcomePolicy, outcome_codes: OutcomeCodes, absent: Mask, times: Ints
) -> None:
    """Apply `if_absent: good` in place to the predictions that are marked as having no label."""
    if policy.complete_from_ms is not None:
        outcome_codes[absent] = GOOD
        outcome_codes[times < policy.complete_from_ms] = (
            UNLABELLED  # or its defaults would be judged alone
        )


class LabelIndex:
    """Labels, indexed once and looked up many times."""

    def __init__(self, labels: Labels, policy: OutcomePolicy) -> None:
        self._policy = policy
        labels = labels.where(labels.times >= 0) if policy.dated else labels
        self.loans, loan = np.unique(labels.loans, return_inverse=True)
        self._times, time = np.unique(labels.times * policy.dated, return_inverse=True)
        # One number orders by loan and then by date, so that one search finds both.
        keys = loan * self._times.size + time
        newest_first = np.argsort(labels.sent, kind="stable")[::-1]
        self._keys, winners = np.unique(keys[newest_first], return_index=True)
        self._bads_before = np.append(0, labels.bad[newest_first[winners]].cumsum())

    def outcome_codes(self, loans: Hashes, times: Ints) -> OutcomeCodes:
        outcome_codes = np.full(loans.size, UNLABELLED, np.uint8)
        at, found = find(self.loans, loans)
        if self._policy.dated:
            outcome_codes[found] = self._by_date(at[found], times[found])
        else:
            outcome_codes[found] = np.where(self._any_bad(at[found], at[found] + 1), BAD, GOOD)
        apply_absence(
            self._policy, outcome_codes, (outcome_codes == UNLABELLED) & (loans != NO_ID), times
        )
        return outcome_codes

    def _by_date(self, loan: Ints, times: Ints) -> Ints:
        def first_after(moments: Ints) -> Ints:
            return self._keys.searchsorted(lowest + self._times.searchsorted(moments, "right"))

        lowest = loan * self._times.size
        start, stop = (self._keys.searchsorted(key) for key in (lowest, lowest + self._times.size))
        later, ends = first_after(times), self._policy.horizon_ends(times)
        horizon_ms = self._policy.horizon.mean_days * DAY
        just_after = ends + round(JUST_AFTER_SHARE * horizon_ms)
        tests = {
            IN_DEFAULT: self._any_bad(np.maximum(start, later - 1), later),
            BAD: self._any_bad(later, first_after(ends)),
            BAD_JUST_AFTER: self._any_bad(later, first_after(just_after)),
            BAD_LATER: self._any_bad(later, first_after(ends + horizon_ms)),
            GOOD: later < stop,
        }
        return np.select(list(tests.values()), list(tests), UNLABELLED)

    def _any_bad(self, start: Ints, stop: Ints) -> Mask:
        return self._bads_before[stop] > self._bads_before[start]
