"""Decide which days are old enough to judge.

Defaults are known sooner than repayments, so a day that is judged early looks worse than it is or,
where no label means good, better.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.calendar import CalendarLength, month_numbers, month_starts
from streamdrift.core.values.times import DAY, day_start, local_day

USUAL_COVERAGE = 0.95  # of earlier days'
MAX_RUN_DAYS = 5  # a month whose scores span no more than this was scored in one run

_MAX_GAP = 35 * DAY


class MaturedDay(NamedTuple):
    """A day of predictions that have been joined with their labels."""

    day: int
    version: int
    labelled: int
    unlabelled: int
    open_since_ms: int | None  # its first join; None once it is final


def known_until(times: Ints) -> int:
    """Return how far a file of dated outcomes reaches.

    That is its latest date, but for a few that lie far beyond the rest: those are mistyped.
    """
    last = np.unique(times[times >= np.quantile(times, 0.99, method="lower")])
    return int(last[np.append(np.diff(last) > _MAX_GAP, True).argmax()])


def matures_at(policy: OutcomePolicy, day: int) -> int:
    """Return when a day's end, its horizon and the grace have all passed."""
    wait_days = int(policy.horizon.after(np.array(day))) - day + policy.grace_days
    return max(day_start(day + 1, policy.zone) + wait_days * DAY, policy.last_report_end(day))


def last_mature_day(policy: OutcomePolicy, clock_ms: int, progress_ms: int) -> int:
    """Return the newest day that has matured by both the clock and the labels' progress."""
    now_ms = min(clock_ms, progress_ms)
    today = local_day(now_ms, policy.zone)
    days = range(today - policy.max_wait_days - 2, today)
    return days.start - 1 + bisect_right(days, now_ms, key=lambda day: matures_at(policy, day))


def judged_days(
    days: Sequence[MaturedDay], policy: OutcomePolicy, now_ms: int
) -> Sequence[MaturedDay]:
    """Leave out the newest days if they matured with clearly fewer labels than is usual.

    A backlog that stalls half-way has today's timestamps, and only its gaps give it away. Such
    days get one more grace period, so that a lasting fall in coverage is judged too.
    """
    labelled = predictions = judged = 0
    for count, each in enumerate(days, start=1):
        size = each.labelled + each.unlabelled
        usual = labelled / max(predictions, 1)
        noise = math.sqrt(size * usual * (1 - usual) * (1 + size / max(predictions, 1)))
        short = each.labelled < USUAL_COVERAGE * usual * size - 3 * noise
        if not short or now_ms - (each.open_since_ms or 0) >= policy.grace_days * DAY:
            labelled, predictions, judged = labelled + each.labelled, predictions + size, count
    return days[:judged]


def cohort_start(days: Sequence[int], length: CalendarLength) -> int:
    """Return the first day of the cohort that ends on the last of these days, which are in order.

    A monthly run moves by a few days with weekends. It is counted by its calendar month, so that
    three months never hold four runs.
    """
    start = int(length.before(np.array(days[-1] + 1)))
    if not length.in_months:
        return start
    month = int(month_numbers(np.array(days[-1]))) - length.count
    first, after = month_starts(np.array([month, month + 1])).tolist()
    scored = days[bisect_left(days, first) : bisect_left(days, after)]
    one_run = bool(scored) and scored[-1] - scored[0] < MAX_RUN_DAYS
    return max(start, scored[-1] + 1) if one_run else start


def cohort_spans(
    days: Sequence[MaturedDay], length: CalendarLength, most: int
) -> list[tuple[int, tuple[MaturedDay, ...]]]:
    """Split the days into at most so many cohorts, counted back from the newest day.

    Return each cohort's first date and its days, oldest first.
    """
    numbers = [each.day for each in days]
    spans: list[tuple[int, tuple[MaturedDay, ...]]] = []
    while numbers and len(spans) < most:
        start = cohort_start(numbers, length)
        at = bisect_left(numbers, start)
        spans.append((start, tuple(days[at : len(numbers)])))
        del numbers[at:]
    return spans[::-1]
