"""Lay a report out as flat rows, under the names that the JSON uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_type_hints

from streamdrift.core.outcomes.calibration import Band
from streamdrift.core.report.figures import band_figures, cohort_figures, window_figures
from streamdrift.core.report.periods import PeriodReport
from streamdrift.core.report.report import worst_by_feature
from streamdrift.core.report.wording import iso
from streamdrift.core.schema.metrics import METRICS


@dataclass(frozen=True)
class TableRows:
    """One of the library's tables, before it is made a data frame."""

    kinds: Mapping[str, type]  # by column
    rows: Sequence[Mapping[str, object]]


def windows(report: PeriodReport) -> TableRows:
    levels, tiers = report.period_levels, [None, *report.rulebook.tiers]
    rows = [
        {
            "window": each.name,
            "start": iso(each.extent.start_ms, report.zone),
            "end": iso(each.extent.end_ms, report.zone),
            "tier": tiers[levels[each.name]],
            **window_figures(each),
        }
        for each in report.windows
    ]
    kinds: dict[str, type] = dict.fromkeys(rows[0], float)
    kinds |= dict.fromkeys(["window", "start", "end", "tier"], str)
    return TableRows(kinds | {"window_events": int, "window_partial": bool}, rows)


def features(report: PeriodReport) -> TableRows:
    own, rows = report.alerts_by_period, []
    outcomes = {a.cohort.name: report.feature_figures(a.cohort) for a in report.cohort_results}
    for window in report.windows:
        tiers = {name: alert.tier for name, alert in worst_by_feature(own[window.name]).items()}
        for name, figures in report.feature_figures(window).items():
            figures |= outcomes.get(window.name, {}).get(name, {})
            rows.append(
                {"window": window.name, "feature": name, "tier": tiers.get(name), **figures}
            )
    metrics = [name for name in report.windows[0].by_feature if not METRICS[name].scan_of]
    metrics += (name for each in report.cohort_results[:1] for name in each.cohort.by_feature)
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "tier"], str)
    return TableRows(texts | dict.fromkeys(metrics, float), rows)


def bin_counts(report: PeriodReport) -> TableRows:
    rows = [
        {"window": window.name, "feature": name, **each._asdict()}
        for window in report.windows
        for name, row in report.reference.reported.items()
        for each in report.bins(window, row)
    ]
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "label"], str)
    return TableRows(texts | {"baseline_count": int, "count": int, "psi": float}, rows)


def alerts(report: PeriodReport) -> TableRows:
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "metric", "kind", "tier"], str)
    periods = {
        id(alert): each.cohort.name for each in report.cohort_results for alert in each.alerts
    }
    rows = [vars(each) | {"window": periods.get(id(each), each.window)} for each in report.alerts]
    return TableRows(texts | {"value": float, "threshold": float}, rows)


def cohorts(report: PeriodReport) -> TableRows:
    rows = [
        {
            "window": each.cohort.name,
            "tier": next((alert.tier for alert in each.alerts), None),
            "diagnosis": ", ".join(each.diagnosis.kinds) or None,
            **cohort_figures(each.cohort),
            "evidence": " ".join([*each.diagnosis.evidence, *each.cohort.notes]),
            "action": each.diagnosis.action,
        }
        for each in report.cohort_results
    ]
    kinds: dict[str, type] = dict.fromkeys(rows[0] if rows else (), float)
    kinds |= dict.fromkeys(["window", "tier", "diagnosis", "evidence", "action"], str)
    counts = ["labelled", "unlabelled", "in_default", "bad", "bad_loans"]
    return TableRows(kinds | dict.fromkeys(counts, int), rows)


def bands(report: PeriodReport) -> TableRows:
    rows = [
        {"window": each.cohort.name, **band}
        for each in report.cohort_results
        for band in band_figures(each.cohort)
    ]
    return TableRows({"window": str, **get_type_hints(Band)}, rows)
