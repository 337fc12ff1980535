"""Find the card, phone or account numbers that were typed into a numeric feature by mistake.

One such number would be stored as the feature's maximum, and could be worked out from its cuts and
its sums as well. So the baseline counts it as invalid.
"""

from collections.abc import Sequence

import numpy as np

from streamdrift.core.baseline.loan_rows import LoanRows
from streamdrift.core.values.arrays import Floats
from streamdrift.core.values.privacy import MIN_LOANS_TO_NAME

MIN_STRAY = 1e9  # ten digits
MIN_JUMP = 1000  # as a ratio; even a very heavy tail has no such gap between two neighbours
MAX_STRAY_SHARE = 0.1  # of the rows; more are part of the feature's distribution
MAX_ROUND_NUMBER = 1e14  # a longer number is no amount, however it ends


def stray_numbers(numbers: Floats, special: Sequence[float], loans: LoanRows) -> Floats:
    """Return the long whole numbers that few loans show, and that lie far beyond all the others.

    `numbers` has shape (rows,). A round amount, or a code such as 9999999999, is nobody's number.
    """
    is_finite = np.isfinite(numbers)
    if np.abs(numbers).max(where=is_finite, initial=0) < MIN_STRAY:
        return np.empty(0)
    is_ordinary = is_finite & ~np.isin(numbers, special)
    sizes = np.unique(np.abs(numbers[is_ordinary & (numbers != 0)]))
    next_smaller = np.append(MIN_STRAY, sizes)[:-1]  # the smallest has no neighbour to compare with
    after_a_jump = sizes[(sizes >= MIN_STRAY) & (sizes / MIN_JUMP > next_smaller)]
    if not after_a_jump.size:
        return np.empty(0)

    values, counts = loans.by_number(numbers, is_ordinary & (np.abs(numbers) >= after_a_jump[0]))
    is_round = np.isin(np.abs(values) % 1000, (0, 999)) & (np.abs(values) < MAX_ROUND_NUMBER)
    strays: Floats = values[(counts < MIN_LOANS_TO_NAME) & (values % 1 == 0) & ~is_round]
    if np.isin(numbers, strays).sum() > MAX_STRAY_SHARE * is_ordinary.sum():
        return np.empty(0)
    return strays
