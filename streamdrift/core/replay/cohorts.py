"""A history's days, played through the rolling cohort and its tiers as each one matures."""

from collections import deque
from collections.abc import Iterable

from streamdrift.core.alerts import cohort_tiers
from streamdrift.core.alerts.rules import COHORT, Rulebook
from streamdrift.core.alerts.tiers import Alert, ScopeState
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.cohort import Cohort, measure_cohort
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.maturity import MaturedDay, cohort_start, judged_days, matures_at
from streamdrift.core.outcomes.policy import OutcomePolicy
from streamdrift.core.report.review import Transition, changes
from streamdrift.core.values.calendar import CalendarLength
from streamdrift.core.values.times import day_start


class CohortReplay:
    def __init__(
        self,
        reference: CompiledBaseline,
        rulebook: Rulebook,
        policy: OutcomePolicy,
        length: CalendarLength,
    ) -> None:
        self._ruled, self._policy, self._length = (reference, rulebook), policy, length
        self._memory = ScopeState()
        self.cohort: Cohort | None = None
        self.alerts: tuple[Alert, ...] = ()
        self.judged_ms = 0
        self.transitions: list[Transition] = []

    def play(self, days: Iterable[tuple[int, OutcomeCounts]]) -> None:
        """The days come in order. A label is taken to be known once its day has matured."""
        held: deque[tuple[int, OutcomeCounts]] = deque()
        zone, played = self._policy.zone, []
        for day, outcomes in days:
            held.append((day, outcomes))
            played.append(day)
            start = cohort_start(played, self._length)
            while held[0][0] <= day - self._length.max_days:
                held.popleft()
            now_ms = matures_at(self._policy, day)
            self._wait_until(now_ms)
            parts = (each for held_day, each in held if held_day >= start)
            start_ms, end_ms = day_start(start, zone), day_start(day + 1, zone)
            self.cohort = measure_cohort(
                self._ruled[0], COHORT, sum(parts, next(parts)), start_ms, end_ms
            )
            self._look(now_ms)
        self._wait_until(2**62)

    def _wait_until(self, until_ms: int) -> None:
        """An alert that is waiting out its `for` may be raised before the next day matures."""
        for due_ms in sorted(cohort_tiers.due(*self._ruled, self._memory)):
            if due_ms < until_ms:
                self._look(due_ms)

    def _look(self, now_ms: int) -> None:
        self._memory = cohort_tiers.decide(*self._ruled, self.cohort, self._memory, now_ms)
        before, self.judged_ms = self.alerts, now_ms
        self.alerts = cohort_tiers.alerts(*self._ruled, self.cohort, self._memory)
        for kind in dict.fromkeys(each.kind for each in (*before, *self.alerts)):
            was, now = ([a for a in side if a.kind == kind] for side in (before, self.alerts))
            self.transitions += changes(was, now, now_ms)


def last_judged_day(days: Iterable[tuple[int, int, int]], policy: OutcomePolicy) -> int | None:
    """Given each day's labelled and unlabelled predictions. Later days still lack their labels."""
    matured = [MaturedDay(day, 0, labelled, others, 0) for day, labelled, others in days]
    judged = judged_days(matured, policy, now_ms=-1)
    return judged[-1].day if judged else None
