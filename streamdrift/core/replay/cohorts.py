"""Replay the rolling cohort, one matured day at a time."""

from collections.abc import Callable, Sequence

from streamdrift.core.alerts.state import ScopeState, Transition
from streamdrift.core.evaluation.evaluate import EvaluationTime, step_cohort
from streamdrift.core.evaluation.model import Model
from streamdrift.core.outcomes.maturity import MaturedDay, matures_at
from streamdrift.core.replay.source import HistorySource
from streamdrift.core.schema.scope import RollingCohort


class CohortReplay:
    """Judges the rolling cohort as each day of a history matures."""

    def __init__(self, model: Model, source: HistorySource) -> None:
        self._model, self._source = model, source
        self.scope, self.state = RollingCohort(model.cohort_length), ScopeState()
        self.evaluated_ms = 0

    def play(
        self, days: Sequence[MaturedDay], progress: Callable[[float], None]
    ) -> list[Transition]:
        """Evaluate when each day matures, and when a pending alert's `for` ends in between."""
        transitions = []
        times = [matures_at(self._model.policy, each.day) for each in days]
        for count, matured_ms in enumerate(times, start=1):
            self._source.judged_days = days[:count]
            now_ms: int | None = matured_ms
            while now_ms is not None and (count == len(days) or now_ms < times[count]):
                now = EvaluationTime(clock_ms=now_ms, decides_cohort=True)
                _, decision = step_cohort(self._model, self._source, self.scope, self.state, now)
                transitions += decision.transitions
                self.state, self.evaluated_ms, now_ms = decision.state, now_ms, decision.next_due_ms
            progress(count / len(days))
        return transitions
