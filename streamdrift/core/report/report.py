"""The result of one evaluation. Outputs read a report, and decide nothing themselves."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import tzinfo
from typing import Any

from streamdrift.core.alerts.cohort_result import CohortResult, diagnose_model
from streamdrift.core.alerts.rules import TIERS, Rulebook
from streamdrift.core.alerts.state import Alert
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.report.figures import BinFigures, Figures, defined

SEVERITIES = ("critical", "warning", "info", "ok")  # worst first


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """One model's windows or periods and its cohorts, measured and judged.

    `MonitorReport`, `PeriodReport` and `ReplayReport` add a verdict, and what their mode knows.
    """

    model: str
    zone: tzinfo
    reference: CompiledBaseline
    rulebook: Rulebook
    windows: tuple[MeasuredWindow, ...]  # rolling ones shortest first; periods oldest first
    alerts: tuple[Alert, ...]  # worst first; those on outcomes among them
    cohort_results: tuple[CohortResult, ...] = ()  # one for each period, or the rolling cohort's
    earlier_cohorts: tuple[Cohort, ...] = ()  # those before the rolling one, oldest first

    def parts(self) -> dict[str, Any]:
        """Return the fields that every report has, to make one mode's report from them."""
        return {each.name: getattr(self, each.name) for each in fields(Report)}

    @property
    def cohorts(self) -> list[Cohort]:
        """Every cohort, oldest first."""
        return [*self.earlier_cohorts, *(each.cohort for each in self.cohort_results)]

    @property
    def feature_alerts(self) -> list[Alert]:
        return [alert for alert in self.alerts if not alert.on_outcomes]

    def feature_figures(self, scope: MeasuredWindow | Cohort) -> dict[str, Figures]:
        """Return the figures of each reported feature in a window or a cohort."""
        columns = {metric: values.tolist() for metric, values in scope.by_feature.items()}
        return {
            name: {metric: defined(values[row]) for metric, values in columns.items()}
            for name, row in self.reference.reported.items()
        }

    def bins(self, window: MeasuredWindow, row: int) -> list[BinFigures]:
        """Return one feature's counts by bin, in the baseline and in a window."""
        then, now = self.reference.distribution.bins[row], window.distribution.bins[row]
        terms = map(defined, window.bin_psi[row].tolist())
        labels = self.reference.layout.labels[row]
        return list(map(BinFigures, labels, then.tolist(), now.tolist(), terms))

    def severity(self, level: int) -> str:
        """Return a level's severity. Of tiers with other names, the worst is critical."""
        tiers = self.rulebook.tiers
        if not level:
            return "ok"
        if tiers[level - 1] in TIERS:
            return tiers[level - 1]
        return "critical" if level == len(tiers) else "warning"

    def worst_severity(self, alerts: Iterable[Alert | None]) -> str:
        return self.severity(max((alert.level for alert in alerts if alert), default=0))

    def needs_action(self, level: int) -> bool:
        return self.severity(level) in ("warning", "critical")

    def psi_thresholds(self, window: MeasuredWindow, row: int) -> dict[str, float]:
        """Return a feature's PSI thresholds in a window, by severity."""
        limits = self.rulebook.limits_for(window.scope).get("psi")
        thresholds = enumerate(limits.thresholds[:, row].tolist() if limits else [], start=1)
        return {self.severity(level): at for level, at in thresholds if not math.isnan(at)}

    def cohort_result_of(self, alert: Alert) -> CohortResult | None:
        """Find the cohort that an alert is about. A stored alert can outlive its cohort."""
        found = (each for each in self.cohort_results if each.cohort.name == alert.window)
        return next(found, None) if alert.on_outcomes else None

    def diagnosis_severity(self, result: CohortResult, kind: str) -> str:
        """Return that of the kind's worst alert. A finding that no rule watches is only a note."""
        levels = [
            each.level for each in (*result.alerts, *result.input_alerts) if each.kind == kind
        ]
        return self.severity(max(levels)) if levels else "info"

    def next_step(self, result: CohortResult) -> str:
        """Say what to do about a cohort. A finding comes second to a feed that is broken now."""
        if any(alert.needs_action for alert in result.alerts):
            return diagnose_model(self.reference, result, self.alerts).action
        return result.diagnosis.action

    def points_moved(self, window: MeasuredWindow) -> str:
        """Say which characteristics of a scorecard moved the mean score. Without one, return ""."""
        shifts = zip(self.reference.rows, window.by_feature["points_shift"].tolist(), strict=True)
        known = {name: shift for name, shift in shifts if math.isfinite(shift)}
        largest = sorted(known, key=lambda name: -abs(known[name]))[:3]
        parts = ", ".join(f"{name} {known[name]:+z.2f}" for name in largest)
        total = f"The scorecard's mean has moved by {sum(known.values()):+z.2f} points"
        return f"{total}, most of all through {parts}." if known else ""


def worst_by_feature(alerts: Iterable[Alert]) -> dict[str, Alert]:
    """Return each feature's first alert, which in a report's alerts is its worst."""
    worst: dict[str, Alert] = {}
    for alert in alerts:
        worst.setdefault(alert.feature, alert)
    return worst
