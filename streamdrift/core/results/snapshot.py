"""The immutable result of one evaluation, which every output reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property

from streamdrift.core.alerts.appraisal import Appraisal
from streamdrift.core.alerts.diagnosis import Diagnosis, diagnose
from streamdrift.core.alerts.rules import COHORT, Rulebook
from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.drift.reference import Reference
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


@dataclass(frozen=True)
class LabelStatus:
    topic: str
    health: Health
    progress_ms: int  # 0 before the first label
    unmatched: int | None  # None before the first join
    held_days: int = 0  # matured, but still short of labels


@dataclass(frozen=True, eq=False, kw_only=True)
class Result:
    """One model's windows, measured and judged: in a stream, a file or the stored history."""

    model: str
    zone: tzinfo
    reference: Reference
    rulebook: Rulebook
    windows: tuple[Window, ...]
    alerts: tuple[Alert, ...]  # worst first; those of cohorts among them
    appraisals: tuple[Appraisal, ...] = ()  # oldest first

    @property
    def feature_alerts(self) -> list[Alert]:
        return [alert for alert in self.alerts if alert.window != COHORT]


@dataclass(frozen=True, eq=False, kw_only=True)
class Snapshot(Result):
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

    def __post_init__(self) -> None:
        alerts = tuple(alert for alert in self.alerts if alert.window == COHORT)
        rolling = (Appraisal(self.cohort, self.diagnosis, alerts),) if self.cohort else ()
        object.__setattr__(self, "appraisals", rolling)

    @cached_property
    def diagnosis(self) -> Diagnosis:
        main = [window.name for window in self.windows].index(self.main_window)
        return diagnose(self.reference, self.cohort, self.windows[0], self.windows[main:])
