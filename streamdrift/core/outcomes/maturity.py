"""Which days are old enough to judge. Defaults are known sooner than repayments, so a day that is
judged early looks worse than it is or, where silence means good, better.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from streamdrift.core.outcomes.join import Terms
from streamdrift.core.times import DAY, local_day

USUAL_COVERAGE = 0.95  # of earlier days'


class MaturedDay(NamedTuple):
    day: int
    version: int
    labelled: int
    unlabelled: int
    open_since_ms: int | None  # its first join; None once it is final


def last_mature_day(terms: Terms, clock_ms: int, progress_ms: int) -> int:
    """The newest day whose end, horizon and grace lie behind both the clock and the labels."""
    return local_day(min(clock_ms, progress_ms) - terms.wait_days * DAY, terms.zone) - 1


def judged_days(days: Sequence[MaturedDay], terms: Terms, now_ms: int) -> Sequence[MaturedDay]:
    """Without the newest days, if they matured with clearly fewer labels than is usual.

    A backlog that stalls half-way has today's timestamps, and only its gaps give it away. Such
    days get one more grace period, so that a lasting fall in coverage is judged too.
    """
    labelled = predictions = judged = 0
    for count, each in enumerate(days, start=1):
        size = each.labelled + each.unlabelled
        usual = labelled / max(predictions, 1)
        noise = math.sqrt(size * usual * (1 - usual) * (1 + size / max(predictions, 1)))
        short = each.labelled < USUAL_COVERAGE * usual * size - 3 * noise
        if not short or now_ms - (each.open_since_ms or 0) >= terms.grace_days * DAY:
            labelled, predictions, judged = labelled + each.labelled, predictions + size, count
    return days[:judged]


def cohort_spans(days: Sequence[MaturedDay], length: int) -> list[tuple[MaturedDay, ...]]:
    """Runs of at most that many dates, counted back from the newest day. Oldest first."""
    spans: list[list[MaturedDay]] = []
    for each in reversed(days):
        if not spans or spans[-1][-1].day - each.day >= length:
            spans.append([])
        spans[-1].insert(0, each)
    return [tuple(span) for span in reversed(spans)]
