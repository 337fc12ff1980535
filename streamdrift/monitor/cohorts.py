"""From the store's matured days to the rolling cohort, and those before it."""

from dataclasses import dataclass

from streamdrift.core.alerts.appraisal import judge_inputs
from streamdrift.core.alerts.rules import COHORT
from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.outcomes.cohort import Cohort, measure_cohort
from streamdrift.core.outcomes.maturity import MaturedDay, cohort_spans, judged_days
from streamdrift.core.values.times import DAY, day_start
from streamdrift.models import ConfiguredModel
from streamdrift.store.panes import PaneReader, PaneStore

MAX_COHORTS = 25

_Days = tuple[int, tuple[MaturedDay, ...]]  # a cohort's first date, and its matured days


@dataclass(frozen=True)
class Matured:
    cohorts: tuple[Cohort, ...] = ()  # oldest first
    input_alerts: tuple[Alert, ...] = ()  # on the events of the newest cohort's days
    held_days: int = 0  # newer ones, which are still short of labels

    @property
    def newest(self) -> Cohort | None:
        return self.cohorts[-1] if self.cohorts else None


class Cohorts:
    """A cohort is assessed again only when one of its days has changed."""

    def __init__(self, model: ConfiguredModel, stream: PaneStore) -> None:
        self._model, self._stream = model, stream
        self._known: dict[_Days, Cohort] = {}
        self._input_alerts: dict[_Days, tuple[Alert, ...]] = {}

    def step(self, now_ms: int) -> Matured:
        config = self._model.config
        if config.labels is None:
            return Matured()
        with self._stream.view() as view:
            matured = view.matured(config.policy.dated_horizon_days)
            judged = judged_days(matured, config.policy, now_ms)
            spans = cohort_spans(judged, config.cohort)[-MAX_COHORTS:]
            self._known = {s: self._known.get(s) or self._assess(view, *s) for s in spans}
            if spans and spans[-1] not in self._input_alerts:
                self._input_alerts = {spans[-1]: self._judge_inputs(view, *spans[-1])}
        input_alerts = self._input_alerts[spans[-1]] if spans else ()
        return Matured(tuple(self._known.values()), input_alerts, len(matured) - len(judged))

    def _assess(self, view: PaneReader, first: int, days: tuple[MaturedDay, ...]) -> Cohort:
        wanted, last, zone = {each.day for each in days}, days[-1].day, self._model.config.timezone
        stored = (each for day, each in view.outcomes(days[0].day, last) if day in wanted)
        start, end = day_start(first, zone), day_start(last + 1, zone)
        return measure_cohort(self._model.reference, COHORT, sum(stored, next(stored)), start, end)

    def _judge_inputs(
        self, view: PaneReader, first: int, days: tuple[MaturedDay, ...]
    ) -> tuple[Alert, ...]:
        model = self._model
        counts = sum(view.counts(DAY, first, days[-1].day), model.reference.layout.empty())
        return judge_inputs(model.reference, model.rulebook, model.config.windows_ms, counts)
