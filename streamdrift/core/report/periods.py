"""The report of `compare` and `report`: periods that are each judged once, and their verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Self

from streamdrift.core.alerts.cohort_result import CohortResult
from streamdrift.core.alerts.state import Alert, worst_first
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.report.findings import Finding, drift_findings
from streamdrift.core.report.health import MAX_REJECTED_EVENTS
from streamdrift.core.report.report import Report
from streamdrift.core.report.verdict import (
    ALL_CLEAR,
    TOO_FEW,
    Verdict,
    has_enough_loans,
    outcome_basis,
    too_few_loans,
)
from streamdrift.core.report.wording import DIAGNOSIS_NAMES, counted, day

USUAL_OVER_PERIODS = 7  # a period's size is set against the median of so many, up to the last
MIN_COVERAGE = 0.9  # of the best period's, for outcomes to count as complete


@dataclass(frozen=True)
class InputTotals:
    """Where the events came from, and what became of those that were not counted."""

    name: str
    events: int
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    filtered: int = 0
    problems: tuple[str, ...] = ()
    retired: bool = False  # counted against a baseline that is no longer in use

    @property
    def much_is_left_out(self) -> bool:
        """Whether so many rows or labels were rejected that an all-clear would mislead."""
        return sum(self.rejected.values()) > MAX_REJECTED_EVENTS * self.events


@dataclass(frozen=True, eq=False, kw_only=True)
class PeriodReport(Report):
    """Periods that were each judged once. The verdict is about the latest that can be trusted."""

    source: InputTotals

    @classmethod
    def of(cls, report: Report, source: InputTotals) -> Self:
        """Add the input's totals to an evaluation, with a problem if any labels look broken."""
        if suspect := [cohort for cohort in report.cohorts if cohort.suspect]:
            problem = f"The outcomes of {suspect[-1].name} are not judged. {suspect[-1].untested}"
            source = replace(source, problems=(problem, *source.problems))
        return cls(**report.parts(), source=source)

    @property
    def level(self) -> int:
        """The highest tier that any period reached; 0 for none."""
        return max((alert.level for alert in self.alerts), default=0)

    @property
    def dates(self) -> str:
        """The first and last day that the periods cover; "" if they have no times."""
        extents = [window.extent for window in self.windows]
        spans = [(each.start_ms, each.end_ms) for each in extents if each.start_ms and each.end_ms]
        if not spans:
            return ""
        starts, ends = zip(*spans, strict=True)
        return f"{day(min(starts), self.zone)} to {day(max(ends) - 1, self.zone)}"

    @cached_property
    def alerts_by_period(self) -> dict[str, list[Alert]]:
        """Each period's alerts on features, worst first."""
        alerts: dict[str, list[Alert]] = {window.name: [] for window in self.windows}
        for alert in self.feature_alerts:
            alerts[alert.window].append(alert)
        return alerts

    @property
    def period_levels(self) -> dict[str, int]:
        """Each period's highest tier, on its features or its outcomes."""
        return dict.fromkeys(self.alerts_by_period, 0) | _highest_levels(self.alerts)

    @cached_property
    def current_period(self) -> MeasuredWindow:
        """The last period of the usual size, or a later one whose alerts are no milder."""
        full = _are_full([window.events for window in self.windows])
        return self.windows[_worst_since(full, list(self.alerts_by_period.values()))]

    @cached_property
    def current_outcomes(self) -> CohortResult | None:
        """The last outcomes that are complete and conclusive, or later ones that are no milder."""
        results = self.cohort_results
        if not results:
            return None
        full = _are_full([int(each.cohort.overall["labelled"]) for each in results])
        coverage = [each.cohort.overall["label_coverage_ratio"] for each in results]
        enough = MIN_COVERAGE * max(share for share in coverage if share > 0)
        complete = [
            is_full and share >= enough and each.conclusive
            for each, is_full, share in zip(results, full, coverage, strict=True)
        ]
        if not any(complete) and not any(each.alerts for each in results):
            tested = [each for each in results if not each.cohort.untested]
            return (tested or results)[-1]
        return results[_worst_since(complete, [each.alerts for each in results])]

    @cached_property
    def current_alerts(self) -> tuple[Alert, ...]:
        on_outcomes = self.current_outcomes.alerts if self.current_outcomes else ()
        return worst_first([*self.alerts_by_period[self.current_period.name], *on_outcomes])

    @cached_property
    def findings(self) -> list[Finding]:
        return drift_findings(replace(self, alerts=self.current_alerts))

    @cached_property
    def verdict(self) -> Verdict:
        """Sum up the current period and outcomes. It is green only if no period needed action."""
        window = self.current_period
        serious = [alert for alert in self.current_alerts if alert.needs_action]
        covered = _highest_levels(self.current_alerts)
        others = {
            name: level
            for name, level in self.period_levels.items()
            if level > covered.get(name, 0) and self.needs_action(level)
        }

        notes = []
        if not has_enough_loans(window):
            notes.append(too_few_loans(window))
        elif not serious:
            notes.append(f"This rests on the {counted(window.events, 'event')}{self._place}.")
            notes.append(outcome_basis(self, self.current_outcomes))
        if window is not self.windows[-1]:
            notes.append("What came after it has few events so far.")
        for level in sorted(set(others.values()), reverse=True):
            names = [name for name in others if others[name] == level]
            when = names[0] if len(names) == 1 else f"first {names[0]}, last {names[-1]}"
            notes.append(f"{self._tier(level)} in {counted(len(names), 'other period')}: {when}.")
        notes += self.source.problems

        if serious:
            return Verdict(self.severity(serious[0].level), self._headline(serious), notes)
        return Verdict(*self._quiet_headline(others), notes)

    @property
    def _place(self) -> str:
        """Name the current period, to follow a verb. A whole file needs no name."""
        name = self.current_period.name
        return f" in {name}" if len(self.windows) > 1 or name[0].isdigit() else ""

    def _tier(self, level: int) -> str:
        return self.rulebook.tiers[level - 1].capitalize()

    def _headline(self, serious: Sequence[Alert]) -> str:
        clauses, place = [], self._place
        if moved := {alert.feature for alert in serious if not alert.on_outcomes}:
            features = counted(len(self.reference.reported), "feature")
            verb = "needs" if len(moved) == 1 else "need"
            clauses.append(f"{len(moved)} of {features} {verb} action")
        if on_outcomes := [alert for alert in serious if alert.on_outcomes]:
            whose, period = "", on_outcomes[0].window
            if period != self.current_period.name and moved:
                whose = f" of {period}"
            elif period != self.current_period.name:
                place = f" in {period}"
            kinds = dict.fromkeys(DIAGNOSIS_NAMES[alert.kind] for alert in on_outcomes)
            clauses.append(f"the outcomes{whose} show {' and '.join(kinds)}")
        return f"{self._tier(serious[0].level)}{place}: {', and '.join(clauses)}"

    def _quiet_headline(self, others: Mapping[str, int]) -> tuple[str, str]:
        """Return the severity and headline when nothing stands, given the other periods' tiers."""
        enough = has_enough_loans(self.current_period)
        headline = f"{ALL_CLEAR if enough else TOO_FEW}{self._place}"
        second_clause = headline[0].lower() + headline[1:]
        if others:
            level = max(others.values())
            last = [name for name in others if others[name] == level][-1]
            return "info", f"{self._tier(level)} earlier, in {last}; {second_clause}"
        if any(cohort.suspect for cohort in self.cohorts):
            return "info", f"Some outcomes cannot be judged; otherwise {second_clause}"
        if self.source.much_is_left_out:
            return "info", f"Some rows cannot be used; otherwise {second_clause}"
        return "ok" if enough else "info", headline


def _highest_levels(alerts: Sequence[Alert]) -> dict[str, int]:
    """Return the level of each period's first alert. The alerts come worst first."""
    return {alert.window: alert.level for alert in reversed(alerts)}


def _are_full(sizes: Sequence[int]) -> list[bool]:
    """Tell whether each period is at least half as large as the latest ones usually are."""
    usual = median([size for size in sizes if size][-USUAL_OVER_PERIODS:])
    return [2 * size >= usual for size in sizes]


def _worst_since(full: Sequence[bool], alerts: Sequence[Sequence[Alert]]) -> int:
    """Choose among the last full period and the lesser ones after it, and return its position.

    A lesser period can add a finding, but it is too small or too young to take one back.
    Within a tier, concept drift comes first, because its remedy includes that of a prior shift.
    """
    last_full = max((at for at, is_full in enumerate(full) if is_full), default=0)
    alerting = [
        (alert.level, alert.kind == "concept", at)
        for at in range(last_full, len(full))
        for alert in alerts[at]
        if alert.needs_action
    ]
    return max(alerting)[-1] if alerting else last_full
