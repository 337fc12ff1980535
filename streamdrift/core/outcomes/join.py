"""Join predictions to labels, to find the outcome of each prediction."""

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
    """Return each loan's position in a sorted array, and whether it is really there."""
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
        # Before the labels are complete only some defaults are known, and they would count alone.
        outcome_codes[times < policy.complete_from_ms] = UNLABELLED


class LabelIndex:
    """Sorts labels once, so that the outcomes of many predictions are found by binary search.

    Loans and label times are each numbered in sorted order. A label's key is its loan's number,
    times the number of distinct times, plus its time's number. Keys therefore sort by loan and
    then by time, and each loan's labels are one run. With March, June and September as 0, 1, 2:

        position   label                key             _bads_before
        0          A, March, good       0 * 3 + 0 = 0   0
        1          A, September, bad    0 * 3 + 2 = 2   0
        2          B, June, bad         1 * 3 + 1 = 4   1
        3          B, September, good   1 * 3 + 2 = 5   2

    Take A, scored in April with a horizon that ends in October. Its labels in that time have keys
    from 1 up to but not including 3, which is positions 1 up to 2. `_bads_before` rises between
    those positions, so the outcome is bad.

    Undated labels all have time 0, so each loan has one. Of labels with one key, the newest wins.
    """

    def __init__(self, labels: Labels, policy: OutcomePolicy) -> None:
        self._policy = policy
        labels = labels.where(labels.times >= 0) if policy.dated else labels
        self.loans, loan = np.unique(labels.loans, return_inverse=True)
        times = labels.times if policy.dated else np.zeros_like(labels.times)
        self._times, time = np.unique(times, return_inverse=True)
        keys = loan * self._times.size + time
        newest_first = np.argsort(labels.sent, kind="stable")[::-1]
        self._keys, winners = np.unique(keys[newest_first], return_index=True)
        self._bads_before = np.append(0, labels.bad[newest_first[winners]].cumsum())

    def outcome_codes(self, loans: Hashes, times: Ints) -> OutcomeCodes:
        """Return the outcome of each prediction. All three arrays have shape (predictions,)."""
        outcome_codes = np.full(loans.size, UNLABELLED, np.uint8)
        at, found = find(self.loans, loans)
        if self._policy.dated:
            outcome_codes[found] = self._by_date(at[found], times[found])
        else:
            outcome_codes[found] = np.where(self._any_bad(at[found], at[found] + 1), BAD, GOOD)
        absent = (outcome_codes == UNLABELLED) & (loans != NO_ID)
        apply_absence(self._policy, outcome_codes, absent, times)
        return outcome_codes

    def _by_date(self, loan: Ints, times: Ints) -> Ints:
        """Return the outcomes of predictions made at `times`, for the loans with those numbers."""
        first_key = loan * self._times.size

        def first_after(moments: Ints) -> Ints:
            """Return the position of each loan's first label after its moment."""
            return self._keys.searchsorted(first_key + self._times.searchsorted(moments, "right"))

        start = self._keys.searchsorted(first_key)
        stop = self._keys.searchsorted(first_key + self._times.size)
        later, ends = first_after(times), self._policy.horizon_ends(times)
        horizon_ms = self._policy.horizon.mean_days * DAY
        just_after = ends + round(JUST_AFTER_SHARE * horizon_ms)
        conditions = {  # the first that holds wins
            IN_DEFAULT: self._any_bad(np.maximum(start, later - 1), later),  # the last label before
            BAD: self._any_bad(later, first_after(ends)),
            BAD_JUST_AFTER: self._any_bad(later, first_after(just_after)),
            BAD_LATER: self._any_bad(later, first_after(ends + horizon_ms)),
            GOOD: later < stop,
        }
        return np.select(list(conditions.values()), list(conditions), UNLABELLED)

    def _any_bad(self, start: Ints, stop: Ints) -> Mask:
        """Whether any label from position `start` up to, but not including, `stop` is bad."""
        return self._bads_before[stop] > self._bads_before[start]
