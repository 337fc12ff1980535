"""What an evaluation needs to know about a model."""

from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property

from streamdrift.core.alerts.rules import Rulebook
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.panes import PaneSchedule
from streamdrift.core.outcomes.policy import DEFAULT_COHORT, OutcomePolicy
from streamdrift.core.schema.scope import RollingWindow
from streamdrift.core.values.calendar import CalendarLength


@dataclass(frozen=True, kw_only=True)
class Model:
    """A credit-risk model's baseline, rules and calendar."""

    name: str
    zone: tzinfo
    reference: CompiledBaseline
    rulebook: Rulebook
    windows: tuple[RollingWindow, ...]  # shortest first
    history_ms: int = 0
    batch_gap_ms: int | None = None  # None unless the loans are scored in batches
    policy: OutcomePolicy = field(default_factory=OutcomePolicy)
    cohort_length: CalendarLength = DEFAULT_COHORT

    @cached_property
    def schedule(self) -> PaneSchedule:
        lengths = (window.length_ms for window in self.windows)
        return PaneSchedule(lengths, self.history_ms, self.zone, self.batch_gap_ms is not None)
