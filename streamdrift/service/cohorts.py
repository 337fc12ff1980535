"""From the store's matured days to the rolling cohort, and those before it."""

from dataclasses import dataclass

from streamdrift.api.model import Model
from streamdrift.core.alerts.rules import COHORT
from streamdrift.core.outcomes.cohort import Cohort, assess
from streamdrift.core.outcomes.maturity import MaturedDay, cohort_spans, judged_days
from streamdrift.core.times import day_start
from streamdrift.store.stream import Stream, View

MOST_COHORTS = 25


@dataclass(frozen=True)
class Matured:
    cohorts: tuple[Cohort, ...] = ()  # oldest first
    held_days: int = 0  # newer ones, which are still short of labels

    @property
    def newest(self) -> Cohort | None:
        return self.cohorts[-1] if self.cohorts else None


class Cohorts:
    """A cohort is assessed again only when one of its days has changed."""

    def __init__(self, model: Model, stream: Stream) -> None:
        self._model, self._stream = model, stream
        self._known: dict[tuple[MaturedDay, ...], Cohort] = {}

    def step(self, now_ms: int) -> Matured:
        labels, zone = self._model.config.labels, self._model.config.timezone
        if labels is None:
            return Matured()
        terms = labels.terms(zone)
        with self._stream.view() as view:
            matured = view.matured(terms.dated_horizon_days)
            judged = judged_days(matured, terms, now_ms)
            self._known = {
                days: self._known.get(days) or self._assess(view, days, labels.cohort)
                for days in cohort_spans(judged, labels.cohort)[-MOST_COHORTS:]
            }
        return Matured(tuple(self._known.values()), len(matured) - len(judged))

    def _assess(self, view: View, days: tuple[MaturedDay, ...], length: int) -> Cohort:
        wanted, last, zone = {each.day for each in days}, days[-1].day, self._model.config.timezone
        stored = (each for day, each in view.outcomes(days[0].day, last) if day in wanted)
        start, end = day_start(last + 1 - length, zone), day_start(last + 1, zone)
        return assess(self._model.reference, COHORT, sum(stored, next(stored)), start, end)
