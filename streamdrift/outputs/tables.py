"""A review as flat rows, under the names that the JSON uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import get_type_hints

from streamdrift.core.drift.scans import SCANS
from streamdrift.core.outcomes.calibration import Band
from streamdrift.core.report.review import PeriodReport
from streamdrift.outputs.figures import bins, feature_figures, window_figures, worst_by_feature
from streamdrift.outputs.outcomes import band_figures, cohort_feature_figures, cohort_figures
from streamdrift.outputs.status import iso
from streamdrift.outputs.verdict import alerts_by_window, period_levels


@dataclass(frozen=True)
class TableRows:
    kinds: Mapping[str, type]  # by column
    rows: Sequence[Mapping[str, object]]


def windows(review: PeriodReport) -> TableRows:
    levels, tiers = period_levels(review), [None, *review.rulebook.tiers]
    rows = [
        {
            "window": each.name,
            "start": iso(each.extent.start_ms, review.zone),
            "end": iso(each.extent.end_ms, review.zone),
            "tier": tiers[levels[each.name]],
            **window_figures(each),
        }
        for each in review.windows
    ]
    kinds: dict[str, type] = dict.fromkeys(rows[0], float)
    kinds |= dict.fromkeys(["window", "start", "end", "tier"], str)
    return TableRows(kinds | {"window_events": int, "window_partial": bool}, rows)


def features(review: PeriodReport) -> TableRows:
    own, rows = alerts_by_window(review), []
    outcomes = {
        a.cohort.name: cohort_feature_figures(review, a.cohort) for a in review.cohort_results
    }
    for window in review.windows:
        tiers = {name: alert.tier for name, alert in worst_by_feature(own[window.name]).items()}
        for name, figures in feature_figures(review, window).items():
            figures |= outcomes.get(window.name, {}).get(name, {})
            rows.append(
                {"window": window.name, "feature": name, "tier": tiers.get(name), **figures}
            )
    metrics = [name for name in review.windows[0].by_feature if name not in SCANS]
    metrics += (name for each in review.cohort_results[:1] for name in each.cohort.by_feature)
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "tier"], str)
    return TableRows(texts | dict.fromkeys(metrics, float), rows)


def bin_counts(review: PeriodReport) -> TableRows:
    rows = [
        {"window": window.name, "feature": name, **each._asdict()}
        for window in review.windows
        for name, row in review.reference.reported.items()
        for each in bins(review, window, row)
    ]
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "label"], str)
    return TableRows(texts | {"baseline_count": int, "count": int, "psi": float}, rows)


def alerts(review: PeriodReport) -> TableRows:
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "metric", "kind", "tier"], str)
    periods = {
        id(alert): each.cohort.name for each in review.cohort_results for alert in each.alerts
    }
    rows = [vars(each) | {"window": periods.get(id(each), each.window)} for each in review.alerts]
    return TableRows(texts | {"value": float, "threshold": float}, rows)


def cohorts(review: PeriodReport) -> TableRows:
    rows = [
        {
            "window": each.cohort.name,
            "tier": next((alert.tier for alert in each.alerts), None),
            "diagnosis": ", ".join(each.diagnosis.kinds) or None,
            **cohort_figures(each.cohort),
            "evidence": " ".join([*each.diagnosis.evidence, *each.cohort.notes]),
            "action": each.diagnosis.action,
        }
        for each in review.cohort_results
    ]
    kinds: dict[str, type] = dict.fromkeys(rows[0] if rows else (), float)
    kinds |= dict.fromkeys(["window", "tier", "diagnosis", "evidence", "action"], str)
    counts = ["labelled", "unlabelled", "in_default", "bad", "bad_loans"]
    return TableRows(kinds | dict.fromkeys(counts, int), rows)


def bands(review: PeriodReport) -> TableRows:
    rows = [
        {"window": each.cohort.name, **band}
        for each in review.cohort_results
        for band in band_figures(each.cohort)
    ]
    return TableRows({"window": str, **get_type_hints(Band)}, rows)
