"""The immutable result of one evaluation, which every output reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property

from streamdrift.core.alerts.appraisal import CohortResult, appraise, diagnose_model
from streamdrift.core.alerts.diagnosis import Diagnosis
from streamdrift.core.alerts.rules import COHORT, Rulebook
from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.window import Window
from streamdrift.core.outcomes.cohort import Cohort


@dataclass(frozen=True)
class Health:
    """How one model's consumer is doing. Totals are this process's own."""

    totals: Mapping[str, int] = field(default_factory=dict)  # by metric
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    lag_messages: int | None = None
    caught_up: bool = False
    silence_ms: int = 0  # without quiet days
    max_silence_ms: int = 0
    problems: tuple[str, ...] = ()
    stale: bool = False  # whether the figures have gone too long without a refresh


@dataclass(frozen=True)
class LabelStatus:
    topic: str
    health: Health
    progress_ms: int  # 0 before the first label
    unmatched: int | None  # None before the first join
    held_days: int = 0  # matured, but still short of labels


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """One model's windows, measured and judged: in a stream, a file or the stored history."""

    model: str
    zone: tzinfo
    reference: CompiledBaseline
    rulebook: Rulebook
    windows: tuple[Window, ...]
    alerts: tuple[Alert, ...]  # worst first; those of cohorts among them
    cohort_results: tuple[CohortResult, ...] = ()  # oldest first

    @property
    def feature_alerts(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert.window != COHORT]


@dataclass(frozen=True, eq=False, kw_only=True)
class MonitorReport(Report):
    """The running monitor's. Its windows come shortest first."""

    topic: str
    evaluated_ms: int
    evaluator: bool = True  # False on a replica that shows what another decides
    last_event_ms: int | None
    last_gap_ms: int | None = None
    main_window: str  # the shortest on which drift is judged by default
    health: Health
    labels: LabelStatus | None = None
    cohort: Cohort | None = None  # the newest matured days
    cohort_history: tuple[Cohort, ...] = ()  # earlier ones, oldest first
    cohort_input_alerts: tuple[Alert, ...] = ()  # on the events of the newest cohort's own days
    batch_open: bool = False  # whether alerts wait for the end of a batch that is arriving

    def __post_init__(self) -> None:
        if self.cohort:
            alerts = [alert for alert in self.alerts if alert.window == COHORT]
            rolling = appraise(self.reference, self.cohort, alerts, self.cohort_input_alerts)
            object.__setattr__(self, "cohort_results", (rolling,))

    @cached_property
    def diagnosis(self) -> Diagnosis:
        return diagnose_model(self.reference, next(iter(self.cohort_results), None), self.alerts)
