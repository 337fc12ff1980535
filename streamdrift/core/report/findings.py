"""Put a report's alerts into words: what is wrong, since when, and what to do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamdrift.core.alerts.cohort_result import after_the_fix
from streamdrift.core.alerts.diagnosis import MAX_NAMED, explain_outcome
from streamdrift.core.alerts.state import Alert
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.histogram.layout import INVALID_CELL, MISSING_CELL
from streamdrift.core.report.report import SEVERITIES, Report, worst_by_feature
from streamdrift.core.report.runbook import RUNBOOK
from streamdrift.core.report.wording import alert_figure, amount, moment
from streamdrift.core.schema.baseline import Numeric
from streamdrift.core.schema.metrics import KINDS, METRICS
from streamdrift.errors import listing

MIN_MEAN_SHIFT = 0.15  # in standard deviations; a smaller one does not explain a PSI


class FindingLine(NamedTuple):
    """One line of a finding."""

    feature: str  # empty if the sentence is not about a feature
    sentence: str  # follows the feature's name
    figure: str


@dataclass(frozen=True)
class Finding:
    """All the alerts of one kind."""

    kind: str
    tier: str
    severity: str
    headline: str
    since: str
    details: Sequence[FindingLine]
    more: int  # how many details are left out
    action: str


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: SEVERITIES.index(each.severity))


def drift_findings(report: Report) -> list[Finding]:
    """Return a finding for each kind that has an alert, worst first.

    Mild alerts on features that already need action would add nothing, and make no finding.
    """
    serious = {alert.feature for alert in report.feature_alerts if alert.needs_action}
    findings = []
    for kind in KINDS:
        alerts = [alert for alert in report.alerts if alert.kind == kind]
        if any(alert.needs_action or alert.feature not in serious for alert in alerts):
            findings.append(_finding(report, kind, alerts))
    return by_severity(findings)


def _finding(report: Report, kind: str, alerts: Sequence[Alert]) -> Finding:
    worst, entry = alerts[0], RUNBOOK[kind]
    # Beside something that needs action, mild notes on other features would only distract.
    features = worst_by_feature(a for a in alerts if a.needs_action or not worst.needs_action)
    since_ms = min(a.began_ms or a.since_ms for a in alerts if a.feature in features)
    only_the_score = {alert.feature for alert in report.alerts} == {report.reference.baseline.score}
    if kind == "covariate" and only_the_score:
        entry = replace(RUNBOOK["prediction"], headline="The score has shifted, but no input has")
    listed = alerts if worst.on_outcomes else list(features.values())
    details = [
        FindingLine(
            "" if each.on_outcomes else each.feature, _explain(report, each), alert_figure(each)
        )
        for each in listed[:MAX_NAMED]
    ]
    mild_headline = "Some movement, below the level for action"
    return Finding(
        kind=kind,
        tier=worst.tier,
        severity=report.severity(worst.level),
        headline=entry.headline if worst.needs_action else mild_headline,
        since=moment(since_ms, report.zone) if since_ms else "",
        details=details,
        more=len(listed) - len(details),
        action=_action(report, worst, entry.action),
    )


def _action(report: Report, alert: Alert, usual: str) -> str:
    """Say what to do about an alert. All of a report's findings give their actions in one order."""
    if not alert.needs_action:
        return "Nothing yet. Look again if it grows."
    if result := report.cohort_result_of(alert):
        return report.next_step(result)
    broken = any(each.kind == "data_fault" and each.needs_action for each in report.alerts)
    return after_the_fix(usual) if broken and alert.kind != "data_fault" else usual


def _explain(report: Report, alert: Alert) -> str:
    """Say what changed, to follow the feature's name. An alert on outcomes gets whole sentences."""
    if alert.on_outcomes:
        result = report.cohort_result_of(alert)
        return explain_outcome(report.reference, result.cohort if result else None, alert)
    window = next(each for each in report.windows if each.name == alert.window)
    row, explained_by = report.reference.rows[alert.feature], METRICS[alert.metric].explained_by
    if not window.events:
        return "has had no events lately, so its alert stands."
    if alert.kind == "data_fault":
        return _explain_fault(report, window, row, alert.began_ms)
    if explained_by == "suddenness":
        return "changed suddenly."
    if abs(window.by_feature["mean_shift"][row]) >= (
        0 if explained_by == "mean" else MIN_MEAN_SHIFT
    ):
        now, then = window.by_feature["mean"][row], report.reference.statistics["mean"][row]
        return f"averages {amount(now)}, against {amount(then)} at baseline."
    moved = max(report.bins(window, row), key=lambda each: each.psi or 0)
    share, usual = (
        moved.count / window.events,
        moved.baseline_count / report.reference.baseline.rows,
    )
    return (
        f"has {share:.0%} of events in \u201c{moved.label}\u201d, against {usual:.0%} at baseline."
    )


def _explain_fault(report: Report, window: MeasuredWindow, row: int, began_ms: int | None) -> str:
    """Name the kind of broken value whose share has moved most."""
    reference = report.reference
    now = window.distribution.summary.cells[row] / window.events
    then = reference.distribution.summary.cells[row] / reference.baseline.rows
    odd_cells = np.flatnonzero(reference.layout.faults.bin_of_cell[row, :INVALID_CELL] == 1)
    odd_words = "is far outside its usual range"
    if not isinstance(reference.layout.features[row], Numeric):
        names = listing(window.unseen_names(row), most=3)
        odd_words = f"has new values ({names})" if names else "has new values"
    shares = {
        "is missing": (now[MISSING_CELL], then[MISSING_CELL]),
        "is invalid": (now[INVALID_CELL], then[INVALID_CELL]),
        odd_words: (now[odd_cells].sum(), then[odd_cells].sum()),
    }
    words = max(shares, key=lambda each: abs(shares[each][0] - shares[each][1]))
    share, usual = shares[words]

    if began_ms and (timeline := window.timeline):  # a fresh break is a small part of its window
        start_ms, panes = max(began_ms, timeline.span.start), timeline.binned_panes
        since = [p.faults[row] for p in panes if timeline.span.start_of(p.index) >= start_ms]
        if since:
            sides = (np.sum(since, axis=0), reference.expected_faults[row])
            share, usual = (faulty / (sound + faulty) for sound, faulty in sides)
    return f"{words} in {share:.1%} of events, against {usual:.1%} at baseline."
