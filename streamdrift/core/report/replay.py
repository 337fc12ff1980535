"""The report of `replay`: which alerts and notifications a history would have raised."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from streamdrift.core.alerts.state import Transition, rule_key
from streamdrift.core.report.periods import InputTotals, PeriodReport
from streamdrift.core.report.report import Report
from streamdrift.core.report.verdict import MIN_LOANS, TOO_FEW, Verdict
from streamdrift.core.report.wording import counted
from streamdrift.core.schema.metrics import METRICS, Subject


@dataclass(frozen=True)
class Notification:
    """A time during which some alert of one kind stood at a tier or above."""

    kind: str
    level: int
    start_ms: int
    end_ms: int | None  # None if it is still open
    features: Sequence[str]


@dataclass(frozen=True)
class RuleHistory:
    """How often and for how long one rule fired on one feature."""

    window: str
    metric: str
    feature: str
    level: int  # the highest reached
    times: int
    first_ms: int
    total_ms: int


@dataclass(frozen=True, eq=False, kw_only=True)
class ReplayReport(Report):
    """Its windows, cohort and alerts are the monitor's, as they stood at the end."""

    source: InputTotals
    transitions: tuple[Transition, ...]  # oldest first
    start_ms: int
    end_ms: int
    matured_ms: int  # when the last cohort matured, which may be long after the last event
    periods: PeriodReport  # an overview of the same events

    @property
    def level(self) -> int:
        """The highest tier that was ever reached; 0 for none."""
        return max((each.after for each in self.transitions), default=0)

    @cached_property
    def notifications(self) -> list[Notification]:
        """Oldest first. Tiers that need no action have none."""
        standing: dict[tuple[str, ...], Transition] = {}
        opened: dict[tuple[str, int], tuple[int, dict[str, None]]] = {}  # by kind and level
        found = []
        for time_ms, changes in groupby(self.transitions, lambda each: each.time_ms):
            standing |= {(change.window, *rule_key(change)): change for change in changes}
            standing = {key: change for key, change in standing.items() if change.after}
            active = set()
            for change in standing.values():
                for level in filter(self.needs_action, range(1, change.after + 1)):
                    _, features = opened.setdefault((change.kind, level), (time_ms, {}))
                    features[change.feature] = None
                    active.add((change.kind, level))
            for key in opened.keys() - active:
                start_ms, features = opened.pop(key)
                found.append(Notification(*key, start_ms, time_ms, list(features)))
        for key, (start_ms, features) in opened.items():
            found.append(Notification(*key, start_ms, None, list(features)))
        return sorted(found, key=lambda each: (each.start_ms, each.kind, each.level))

    @cached_property
    def rule_histories(self) -> list[RuleHistory]:
        """Worst first."""

        def rule_of(change: Transition) -> tuple[str, str, str]:
            feature, metric, kind = rule_key(change)
            return change.window, f"{metric}: {kind}" if kind else metric, feature

        found = []
        for rule, group in groupby(sorted(self.transitions, key=rule_of), rule_of):
            changes = list(group)
            starts = [each.time_ms for each in changes if not each.before]
            ends = [each.time_ms for each in changes if not each.after]
            if len(ends) < len(starts):
                on_outcomes = METRICS[changes[0].metric].subject is Subject.COHORT
                ends.append(self.matured_ms if on_outcomes else self.end_ms)
            level = max(each.after for each in changes)
            found.append(RuleHistory(*rule, level, len(starts), starts[0], sum(ends) - sum(starts)))
        return sorted(found, key=lambda each: (-each.level, each.first_ms))

    @property
    def verdict(self) -> Verdict:
        notes = self.source.problems
        if self.notifications:
            levels = [each.level for each in self.notifications]
            tallies = []
            for level in sorted(set(levels), reverse=True):
                times = "once" if levels.count(level) == 1 else f"{levels.count(level):,} times"
                tallies.append(f"{self.rulebook.tiers[level - 1]} {times}")
            headline = f"Would have notified: {', '.join(tallies)}"
            return Verdict(self.severity(self.level), headline, notes)
        if self.source.events < MIN_LOANS:
            return Verdict("info", TOO_FEW, notes)
        events = counted(self.source.events, "event")
        headline = f"No alert that needs action would have fired on these {events}"
        if any(cohort.suspect for cohort in (*self.cohorts, *self.periods.cohorts)):
            return Verdict("info", f"{headline}, but some outcomes cannot be judged", notes)
        if self.source.much_is_left_out:
            return Verdict("info", f"{headline}, but some rows cannot be used", notes)
        return Verdict("ok", headline, notes)
