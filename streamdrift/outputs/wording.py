"""A snapshot in plain words: what is wrong, since when, and what to do."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo

import numpy as np

from streamdrift.core.alerts.appraisal import CohortResult, after_the_fix
from streamdrift.core.alerts.diagnosis import explain_outcome
from streamdrift.core.alerts.rules import COHORT, KINDS, TIERS, Rulebook
from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.window import Window
from streamdrift.core.histogram.layout import INVALID_CELL
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.outcomes.labels import LABEL_REJECTIONS
from streamdrift.core.report.snapshot import LabelStatus, MonitorReport, Report
from streamdrift.core.schema.baseline import Numeric
from streamdrift.core.values.times import DAY, HOUR, MINUTE, SECOND
from streamdrift.errors import listing
from streamdrift.outputs.figures import bins, worst_by_feature
from streamdrift.outputs.outcomes import cohort_result_of, next_step
from streamdrift.outputs.runbook import RUNBOOK

MAX_NAMED = 5
SEVERITIES = ("critical", "warning", "info", "ok")

METRIC_NAMES = {
    "psi": "PSI",
    "tail_psi": "Tail PSI",
    "recent_psi": "Recent PSI",
    "recent_fault": "Recent fault PSI",
    "ks": "KS",
    "ks_pvalue": "KS p-value",
    "chi2_pvalue": "Chi-square p-value",
    "stddev": "Standard deviation",
    "auc_drop": "AUC drop",
    "diagnosis": "Shift",
}


@dataclass(frozen=True)
class Finding:
    kind: str
    tier: str
    severity: str
    headline: str
    since: str
    details: Sequence[tuple[str, str, str]]  # a feature, what is wrong with it, and the figure
    more: int
    action: str


def metric_name(metric: str) -> str:
    return METRIC_NAMES.get(metric, metric.replace("_", " ").capitalize())


def amount(value: float | None) -> str:
    """About four digits, in the feature's own units."""
    if value is None or not np.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def title(window: Window) -> str:
    return window.name if window.period else f"Last {window.name}"


def figure(alert: Alert) -> str:
    rolling = alert.since_ms and alert.window != COHORT  # the others are named elsewhere
    where = f" over {alert.window}" if rolling else ""
    measured = f"{metric_name(alert.metric)} {alert.value:.3g}{where}"
    return f"{measured}, limit {alert.threshold:g}"


def duration(ms: int) -> str:
    for size, unit in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if ms >= 2 * size:
            return f"{ms // size} {unit}s"
    return f"{max(ms, 0) // SECOND} s"


def moment(ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, zone):%Y-%m-%d %H:%M:%S %Z}"


def minute(ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, zone):%Y-%m-%d %H:%M}"


def dates(result: Report) -> str:
    """The days that its periods cover, to follow a noun; nothing if they have no times."""
    periods = [window.extent for window in result.windows]
    ends = [max(p.start_ms, p.end_ms - 1) for p in periods if p.start_ms and p.end_ms]
    if not ends:
        return ""
    start = min(period.start_ms for period in periods if period.start_ms)
    return f", {minute(start, result.zone)[:10]} to {minute(max(ends), result.zone)[:10]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def rules_in_force(
    reference: CompiledBaseline, rulebook: Rulebook, only: str | None = None
) -> Iterator[tuple[str, str, str, str, list[str]]]:
    """After precedence, each rule's window, metric, features, notes and threshold by tier."""
    for window in [only] if only else rulebook.limits:
        for metric, limits in rulebook.limits[window].items():
            for number in sorted(set(limits.rule.tolist()) - {-1}):
                rule = rulebook.rules[number]
                names = [name for name, row in reference.rows.items() if limits.rule[row] == number]
                notes = [f"for {duration(rule.for_ms)}"] * bool(rule.for_ms and not only)
                notes += ["plain threshold"] * (not rule.significant)
                notes += ["off"] * (not rule.thresholds)
                shown = list(map(rule.limit, rulebook.tiers))
                yield window, metric, listing(names, most=2), ", ".join(notes), shown


def points_moved(result: Report, window: Window) -> str:
    """Which of a scorecard's characteristics moved the mean score; nothing without a scorecard."""
    shifts = {
        name: window.by_feature["points_shift"][row] for name, row in result.reference.rows.items()
    }
    known = {name: float(shift) for name, shift in shifts.items() if np.isfinite(shift)}
    largest = sorted(known, key=lambda name: -abs(known[name]))[:3]
    parts = ", ".join(f"{name} {known[name]:+z.2f}" for name in largest)
    total = f"The scorecard's mean has moved by {sum(known.values()):+z.2f} points"
    return f"{total}, most of all through {parts}." if known else ""


def severity(result: Report, level: int) -> str:
    """The colour of a tier. Of tiers with other names, the worst is critical."""
    tiers = result.rulebook.tiers
    if not level:
        return "ok"
    if tiers[level - 1] in TIERS:
        return tiers[level - 1]
    return "critical" if level == len(tiers) else "warning"


def diagnosis_severity(result: Report, cohort_result: CohortResult, kind: str) -> str:
    """That of the kind's worst alert. A finding that no rule watches is only a note."""
    alerts = (*cohort_result.alerts, *result.feature_alerts)
    return next((severity(result, each.level) for each in alerts if each.kind == kind), "info")


def findings(result: Report) -> list[Finding]:
    """One for each kind with an alert, and one for the monitor's own trouble. Worst first."""
    found = [*_monitor_finding(result)] if isinstance(result, MonitorReport) else []
    serious = {each.feature for each in result.feature_alerts if each.needs_action}
    for kind in KINDS:
        alerts = [alert for alert in result.alerts if alert.kind == kind]
        if any(each.needs_action or each.feature not in serious for each in alerts):
            found.append(_drift_finding(result, kind, alerts))
    return sorted(found, key=lambda each: SEVERITIES.index(each.severity))


def _drift_finding(result: Report, kind: str, alerts: Sequence[Alert]) -> Finding:
    worst, colour = alerts[0], severity(result, alerts[0].level)
    mild = colour == "info"
    # Beside something that needs action, mild notes on other features would only distract.
    features = worst_by_feature(a for a in alerts if mild or severity(result, a.level) != "info")
    since = min(a.began_ms or a.since_ms for a in alerts if a.feature in features)
    entry = RUNBOOK[kind]
    if kind == "covariate" and {a.feature for a in result.alerts} == {
        result.reference.baseline.score
    }:
        entry = replace(RUNBOOK["prediction"], headline="The score has shifted, but no input has")
    listed = list(features.values())
    if of_cohort := worst.window == COHORT:
        listed = list({each.metric: each for each in reversed(alerts)}.values())[::-1]
    named = listed[:MAX_NAMED]
    return Finding(
        kind=kind,
        tier=worst.tier,
        severity=colour,
        headline="Some movement, below the level for action" if mild else entry.headline,
        since=moment(since, result.zone) if since else "",
        details=[("" if of_cohort else a.feature, explain(result, a), figure(a)) for a in named],
        more=len(listed) - len(named),
        action=_action(result, worst, entry.action),
    )


def _action(result: Report, alert: Alert, usual: str) -> str:
    """What to do about an alert. All of a result's findings give their actions in one order."""
    if not alert.needs_action:
        return "Nothing yet. Look again if it grows."
    if cohort_result := cohort_result_of(result, alert):
        return next_step(result, cohort_result)
    broken = any(each.kind == "data_fault" and each.needs_action for each in result.alerts)
    return after_the_fix(usual) if broken and alert.kind != "data_fault" else usual


def _monitor_finding(snapshot: MonitorReport) -> Iterator[Finding]:
    health, notes = snapshot.health, list(snapshot.health.problems)
    if silent := health.silence_ms > health.max_silence_ms:
        notes.insert(
            0, f"No event has arrived on {snapshot.topic} for {duration(health.silence_ms)}."
        )
    if not health.caught_up and health.lag_messages:
        notes.append(f"It is catching up, with {health.lag_messages:,} messages to go.")
    if snapshot.labels:
        notes += _label_notes(snapshot.labels, snapshot.cohort)
    reasons = [reason for reason in health.rejected if reason not in LABEL_REJECTIONS]
    rejected = sum(health.rejected[reason] for reason in reasons)
    if rejected > 0.01 * health.totals.get("events_total", 0):
        notes.append(f"Unreadable messages: {rejected:,} ({', '.join(reasons)}).")
    if (gap_ms := snapshot.last_gap_ms) and snapshot.evaluated_ms - gap_ms < 7 * DAY:
        when = moment(gap_ms, snapshot.zone)
        notes.append(f"Kafka lost some messages before they were read, as found at {when}.")
    if notes:
        entry, tier = RUNBOOK["monitor"], "critical" if silent or health.stale else "warning"
        headline, since = entry.headline, ""
        if health.stale:
            headline, since = (
                "These figures are stale",
                moment(snapshot.evaluated_ms, snapshot.zone),
            )
        details = [("", note, "") for note in notes]
        yield Finding("monitor", tier, tier, headline, since, details, 0, entry.action)


def _label_notes(labels: LabelStatus, cohort: Cohort | None) -> Iterator[str]:
    health = labels.health
    if health.silence_ms > health.max_silence_ms and not health.lag_messages:
        yield (
            f"No label has been sent on {labels.topic} for {duration(health.silence_ms)}. "
            "No more days mature until one is."
        )
    if labels.held_days:
        yield f"Matured days that lack their usual share of labels, and wait: {labels.held_days}."
    if (rejected := sum(health.rejected.values())) > 0.001 * health.totals.get("labels_total", 0):
        yield f"Unusable labels: {rejected:,} ({', '.join(health.rejected)})."
    if labels.unmatched and cohort and not cohort.overall["bad"]:
        yield (
            f"No matured loan is bad, and {labels.unmatched:,} labels match no prediction. "
            "Do both topics spell ids alike?"
        )


def explain(result: Report, alert: Alert) -> str:
    """What changed, to follow the feature's name. A cohort's alert gets whole sentences."""
    if alert.window == COHORT:
        cohort_result = cohort_result_of(result, alert)
        return explain_outcome(
            result.reference, cohort_result.cohort if cohort_result else None, alert
        )
    window = next(each for each in result.windows if each.name == alert.window)
    row = result.reference.rows[alert.feature]
    if not window.distribution.counts.events:
        return "has had no events lately, so its alert stands."
    if alert.kind == "data_fault":
        return _fault(result, window, row, alert.began_ms)
    if alert.metric == "recent_psi":
        return "changed suddenly."
    if alert.metric.startswith(("mean", "prediction", "tail")) or alert.metric == "ks":
        return _mean(result, window, row) or _bin(result, window, row)
    return _mean(result, window, row, at_least=0.15) or _bin(result, window, row)


def _fault(result: Report, window: Window, row: int, began_ms: int | None) -> str:
    reference, counts = result.reference, window.distribution.counts
    now, then = counts.cells[row] / counts.events, reference.distribution.counts.cells[row]
    then = then / reference.baseline.rows
    odd = reference.layout.faults.bin_of_cell[row, :INVALID_CELL] == 1
    odd_words = "is far outside its usual range"
    if not isinstance(reference.layout.features[row], Numeric):
        names = listing(window.unseen_names(row), most=3)
        odd_words = f"has new values ({names})" if names else "has new values"
    shares = {
        "is missing": (now[-1], then[-1]),
        "is invalid": (now[INVALID_CELL], then[INVALID_CELL]),
        odd_words: (now[:INVALID_CELL][odd].sum(), then[:INVALID_CELL][odd].sum()),
    }
    words, (share, usual) = max(shares.items(), key=lambda each: abs(each[1][0] - each[1][1]))
    if began_ms and window.timeline:  # a fresh break is a small part of its window
        span = window.timeline.span
        start = max(began_ms, span.start)
        since = sum(
            b.faults[row] for b in window.timeline.binned_panes if span.start_of(b.index) >= start
        )
        if isinstance(since, np.ndarray):
            share, usual = (
                each[1] / each.sum() for each in (since, reference.expected_faults[row])
            )
    return f"{words} in {share:.1%} of events, against {usual:.1%} at baseline."


def _mean(result: Report, window: Window, row: int, at_least: float = 0) -> str:
    if not abs(window.by_feature["mean_shift"][row]) >= at_least:
        return ""
    then = result.reference.statistics["mean"][row]
    return f"averages {amount(window.by_feature['mean'][row])}, against {amount(then)} at baseline."


def _bin(result: Report, window: Window, row: int) -> str:
    moved = max(bins(result, window, row), key=lambda each: each.psi or 0)
    now = moved.count / window.distribution.counts.events
    then = moved.baseline_count / result.reference.baseline.rows
    return f"has {now:.0%} of events in \u201c{moved.label}\u201d, against {then:.0%} at baseline."
