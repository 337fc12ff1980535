"""Evaluate one model from the store at each interval, and keep its alert state there."""

import logging
from dataclasses import dataclass

from streamdrift.core.alerts.state import Alert, AlertState, rule_key
from streamdrift.core.evaluation.evaluate import EvaluationTime, evaluate
from streamdrift.core.evaluation.planning import in_whole_days
from streamdrift.core.evaluation.source import SummarySource
from streamdrift.core.histogram.panes import MAX_BATCH_MS
from streamdrift.core.report.report import Report
from streamdrift.core.schema.scope import RollingCohort, Scope
from streamdrift.models import ConfiguredModel
from streamdrift.store.lease import LeaseTerm
from streamdrift.store.panes import PaneStore, StreamProgress
from streamdrift.store.source import PaneCache, StoredSource

log = logging.getLogger("streamdrift")

EARLIER_COHORTS = 24  # for the page's charts

_NO_PAUSE = (
    "The topic has not paused for `batch_gap` in 12 hours, so tiers are decided only that often. "
    "Shorten it, or leave out the other traffic with `where`."
)


@dataclass(frozen=True, kw_only=True)
class LatestEvaluation:
    """One successful evaluation. The last one is served for as long as the store fails."""

    report: Report
    at_ms: int
    whole_days: bool
    last_arrival_ms: int  # the clock when an event was last counted, or else the start
    read_until_ms: int = 0  # everything that was sent before this has been counted
    progress: StreamProgress | None = None
    held_days: int = 0
    batch_open: bool = False
    problems: tuple[str, ...] = ()
    term: LeaseTerm | None = None


class Evaluator:
    """The lease holder decides and stores the alerts. Other replicas show the stored ones."""

    def __init__(
        self, model: ConfiguredModel, store: PaneStore, interval_ms: int, now_ms: int
    ) -> None:
        self._model, self._store, self._interval_ms = model, store, interval_ms
        self._scopes: list[Scope] = [*model.windows]
        if model.config.labels:
            self._scopes.append(RollingCohort(model.cohort_length, EARLIER_COHORTS))
        self._cache = PaneCache()
        self._state: AlertState = {}
        self._logged: dict[tuple[str, ...], Alert] = {}
        self._batch_began_ms: int | None = None
        self._problems: tuple[str, ...] = ()

        nothing = SummarySource()
        self.last = LatestEvaluation(
            report=evaluate(model, nothing, self._scopes, {}, EvaluationTime())[0],
            at_ms=now_ms,
            whole_days=in_whole_days(model, nothing),
            last_arrival_ms=now_ms,
        )

    def step(
        self, term: LeaseTerm | None, read_until_ms: int, caught_up: bool, now_ms: int
    ) -> None:
        """Evaluate, and set `last`. Alerts on windows are decided only once the topic is read."""
        if term is None or term != self.last.term:
            self._state = self._store.load_alert_state()
        with self._store.reader() as reader:
            progress = reader.progress
            last_arrival_ms = progress.arrived_ms if progress else self.last.last_arrival_ms
            settled = caught_up and self._between_batches(read_until_ms - last_arrival_ms, now_ms)
            now = EvaluationTime(
                stream_ms=_stream_time(progress, read_until_ms),
                clock_ms=now_ms,
                interval_ms=self._interval_ms,
                decides_windows=term is not None and settled,
                decides_cohort=term is not None,  # it changes only by whole joins, so need not wait
            )
            source = StoredSource(self._model, reader, now_ms, self._cache)
            try:
                report, state = evaluate(
                    self._model, source, self._scopes, self._state, now, self.last.report
                )
                whole_days = in_whole_days(self._model, source)
            finally:
                self._cache.end_refresh()
            held_days = source.held_days if self._model.config.labels else 0

        if term:
            if state != self._state:  # stored before it is shown, so no crash takes back an alert
                self._store.save_alert_state(term, state)
            self._state = state
            self._log_changes(report)
        self.last = LatestEvaluation(
            report=report,
            at_ms=now_ms,
            whole_days=whole_days,
            last_arrival_ms=last_arrival_ms,
            read_until_ms=read_until_ms,
            progress=progress,
            held_days=held_days,
            batch_open=self._model.batch_gap_ms is not None and not settled,
            problems=self._problems,
            term=term,
        )

    def _between_batches(self, silence_ms: int, now_ms: int) -> bool:
        """Tell whether no batch is arriving. The wait is limited, in case a topic never pauses."""
        gap_ms = self._model.batch_gap_ms
        if gap_ms is None or silence_ms >= gap_ms:
            self._batch_began_ms, self._problems = None, ()
            return True
        self._batch_began_ms = self._batch_began_ms or now_ms
        if now_ms - self._batch_began_ms < MAX_BATCH_MS + gap_ms:
            return False
        self._batch_began_ms, self._problems = now_ms, (_NO_PAUSE,)
        log.warning("%s: %s", self._model.name, _NO_PAUSE)
        return True

    def _log_changes(self, report: Report) -> None:
        alerts: dict[tuple[str, ...], Alert] = {(a.window, *rule_key(a)): a for a in report.alerts}
        for key, alert in (self._logged | alerts).items():
            tier = alert.tier if key in alerts else "cleared"
            if key not in self._logged or tier != self._logged[key].tier:
                rule = (alert.feature, alert.metric, alert.window)
                log.info("%s: %r %s over %s: %s.", self._model.name, *rule, tier)
        self._logged = alerts


def _stream_time(progress: StreamProgress | None, read_until_ms: int) -> int:
    """Return the newest event's time, plus the time since it came.

    That time counts only while nothing waits in Kafka, so a broker outage empties no window. A late
    event does not end it, or a trickle of retries would refill a dead feed's windows.
    """
    return progress.newest_ms + max(0, read_until_ms - progress.advanced_ms) if progress else 0
