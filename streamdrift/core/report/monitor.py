"""The running monitor's report: rolling windows, the rolling cohort, and its own health."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from streamdrift.core.alerts.cohort_result import CohortResult, diagnose_model
from streamdrift.core.alerts.diagnosis import Diagnosis
from streamdrift.core.alerts.evidence import MIN_EVENTS_TO_RESOLVE
from streamdrift.core.drift.scans import trend
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.report.figures import Figures, defined
from streamdrift.core.report.findings import Finding, FindingLine, by_severity, drift_findings
from streamdrift.core.report.health import (
    COUNTERS,
    ConsumerHealth,
    LabelStatus,
    event_troubles,
    label_troubles,
)
from streamdrift.core.report.rejections import REJECTIONS
from streamdrift.core.report.report import Report
from streamdrift.core.report.runbook import RUNBOOK
from streamdrift.core.report.verdict import (
    ALL_CLEAR,
    TOO_FEW,
    Verdict,
    has_enough_loans,
    outcome_basis,
    too_few_loans,
)
from streamdrift.core.report.wording import counted, moment
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.core.values.times import DAY

GAP_SHOWN_MS = 7 * DAY


@dataclass(frozen=True, eq=False, kw_only=True)
class MonitorReport(Report):
    """One model as the running monitor last evaluated it."""

    topic: str
    evaluated_ms: int
    evaluator: bool = True  # False on a replica that shows what another decides
    last_event_ms: int | None
    last_gap_ms: int | None = None
    main_window: str  # the shortest on which drift is judged by default
    health: ConsumerHealth
    labels: LabelStatus | None = None
    batch_open: bool = False  # whether alerts wait for the end of a batch that is arriving

    def as_stale(self) -> Self:
        problem = "The monitor is stuck or cannot reach its store, so these figures are stale."
        problems = (problem, *self.health.problems)
        health = replace(self.health, stale=True, caught_up=False, problems=problems)
        return replace(self, health=health)

    @property
    def cohort_result(self) -> CohortResult | None:
        return self.cohort_results[0] if self.cohort_results else None

    @property
    def cohort(self) -> Cohort | None:
        return self.cohort_results[0].cohort if self.cohort_results else None

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose_model(self.reference, self.cohort_result, self.alerts)

    def window(self, name: str | None) -> MeasuredWindow:
        """Return the window of that name, or else the main one."""
        by_name = {window.name: window for window in self.windows}
        return by_name.get(name or "", by_name[self.main_window])

    def psi_trend(self, window: MeasuredWindow) -> tuple[Ints, Floats] | None:
        """Return earlier panes, and the window's PSI as it stood at each, as (panes, features)."""
        if (timeline := window.timeline) is None:
            return None
        return trend(self.reference, timeline.span, timeline.binned_panes, timeline.oldest)

    @property
    def replica_figures(self) -> Figures:
        """What every replica exports, whether or not it evaluates."""
        totals: Figures = {name: self.health.totals.get(name, 0) for name in COUNTERS}
        return totals | {"caught_up": self.health.caught_up, "evaluator": self.evaluator}

    @property
    def model_figures(self) -> Figures:
        last_event_ms = self.last_event_ms
        figures = {
            "baseline_prediction_mean": defined(self.reference.prediction_mean),
            **self.replica_figures,
            "last_gap_timestamp_seconds": (self.last_gap_ms or 0) / 1000,
            "silence_seconds": self.health.silence_ms / 1000,
            "max_silence_seconds": self.health.max_silence_ms / 1000,
            "last_event_timestamp_seconds": None if last_event_ms is None else last_event_ms / 1000,
            "evaluated_timestamp_seconds": self.evaluated_ms / 1000,
        }
        if labels := self.labels:
            figures["unmatched_labels"] = labels.unmatched
            figures["label_silence_seconds"] = labels.health.silence_ms / 1000
            figures["label_max_silence_seconds"] = labels.health.max_silence_ms / 1000
            figures["label_progress_timestamp_seconds"] = labels.progress_ms / 1000 or None
        return figures

    @property
    def rejections(self) -> dict[str, int]:
        """Rejects by every reason, so that the first shows as a rise from 0."""
        return {reason: self.health.rejected.get(reason, 0) for reason in REJECTIONS}

    @cached_property
    def findings(self) -> list[Finding]:
        """One for each kind with an alert, and one for the monitor's own trouble. Worst first."""
        troubles = list(event_troubles(self.topic, self.health))
        if self.labels:
            troubles += label_troubles(self.labels, self.cohort)
        if self.last_gap_ms and self.evaluated_ms - self.last_gap_ms < GAP_SHOWN_MS:
            when = moment(self.last_gap_ms, self.zone)
            troubles.append(f"Kafka lost some messages before they were read, as found at {when}.")
        if not troubles:
            return drift_findings(self)

        entry, stale = RUNBOOK["monitor"], self.health.stale
        tier = "critical" if self.health.silent or stale else "warning"
        own = Finding(
            kind="monitor",
            tier=tier,
            severity=tier,
            headline="These figures are stale" if stale else entry.headline,
            since=moment(self.evaluated_ms, self.zone) if stale else "",
            details=[FindingLine("", trouble, "") for trouble in troubles],
            more=0,
            action=entry.action,
        )
        return by_severity([own, *drift_findings(self)])

    @property
    def overall_severity(self) -> str:
        return self.findings[0].severity if self.findings else self._all_clear().severity

    @property
    def verdict(self) -> Verdict | None:
        """The all-clear, or why there is none yet. None if a finding needs action."""
        return None if self.overall_severity in ("warning", "critical") else self._all_clear()

    def _all_clear(self) -> Verdict:
        names = [window.name for window in self.windows]
        main, longest = names.index(self.main_window), self.windows[-1]
        if not longest.events:
            reason = f"Nothing from the topic {self.topic} falls in the last {longest.name}."
            return Verdict("info", "Waiting for events", [f"{TOO_FEW}.", reason])
        if not self.health.caught_up:
            reason = (
                "No alert stood before. The new events are judged once they have all been read."
            )
            return Verdict("info", "Catching up", [reason])
        if self.batch_open:
            reason = "No alert stands from earlier batches. This one is judged when it has ended."
            return Verdict("info", "A batch is arriving", [reason])
        window = next(filter(has_enough_loans, self.windows[main:]), None)
        if window is None:
            return Verdict("info", TOO_FEW, [too_few_loans(longest)])

        features = counted(len(self.reference.reported), "feature")
        size, newest = counted(window.events, "event"), moment(self.last_event_ms or 0, self.zone)
        basis = f"{features} in {size} of the last {window.name}, the newest from {newest}"
        notes = [f"This rests on {basis}."]
        for at, shorter in enumerate(self.windows[: names.index(window.name)]):
            if at >= main or shorter.events < MIN_EVENTS_TO_RESOLVE:
                notes.append(f"{TOO_FEW} in the last {shorter.name}, which has {shorter.events:,}.")
        if self.labels or self.cohort_result:
            notes.append(outcome_basis(self, self.cohort_result))
        return Verdict("ok", ALL_CLEAR, notes)
