"""Results as JSON. Keys carry the metrics' names, and an undefined statistic is null."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any

import msgspec

from streamdrift.core.alerts.appraisal import CohortResult
from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.drift.window import Window
from streamdrift.core.report.review import PeriodReport, ReplayReport
from streamdrift.core.report.snapshot import MonitorReport, Report
from streamdrift.outputs.figures import (
    bins,
    defined,
    feature_figures,
    model_figures,
    rejections,
    window_figures,
)
from streamdrift.outputs.outcomes import band_figures, cohort_feature_figures, cohort_figures

VERSION = 1

_ALERT_KEYS = ("feature", "metric", "kind", "tier", "value", "threshold")


def status_json(results: Sequence[MonitorReport | PeriodReport]) -> bytes:
    return msgspec.json.encode({"version": VERSION, "models": list(map(_model, results))})


def iso(ms: int | None, zone: tzinfo) -> str | None:
    return datetime.fromtimestamp(ms / 1000, zone).isoformat(timespec="seconds") if ms else None


def _model(result: MonitorReport | PeriodReport) -> dict[str, Any]:
    model = {
        "name": result.model,
        "fingerprint": result.reference.fingerprint,
        **(_monitor(result) if isinstance(result, MonitorReport) else _source(result)),
        "windows": [_window(result, window) for window in result.windows],
        "cohorts": [_cohort(result, each) for each in result.cohort_results],
    }
    return (
        model | {"transitions": _transitions(result)} if isinstance(result, ReplayReport) else model
    )


def _monitor(snapshot: MonitorReport) -> dict[str, Any]:
    return {
        "topic": snapshot.topic,
        **model_figures(snapshot),
        "consumer_lag_messages": snapshot.health.lag_messages,
        "label_lag_messages": snapshot.labels and snapshot.labels.health.lag_messages,
        "rejected_total": rejections(snapshot),
        "problems": snapshot.health.problems,
        "diagnosis": snapshot.diagnosis,
    }


def _source(review: PeriodReport) -> dict[str, Any]:
    return {
        "source": review.source.name,
        "retired": review.source.retired,
        "baseline_prediction_mean": defined(review.reference.prediction_mean),
        "events_total": review.source.events,
        "filtered_total": review.source.filtered,
        "rejected_total": review.source.rejected,
        "problems": review.source.problems,
    }


def _transitions(replay: ReplayReport) -> list[dict[str, Any]]:
    tiers = [None, *replay.rulebook.tiers]
    return [
        {
            "time": iso(each.time_ms, replay.zone),
            **{key: getattr(each, key) for key in ("window", "feature", "metric", "kind")},
            "from": tiers[each.before],
            "to": tiers[each.after],
            "value": each.value,
        }
        for each in replay.transitions
        if each.before != each.after
    ]


def _alert(result: Report, alert: Alert) -> dict[str, Any]:
    return {
        **{key: getattr(alert, key) for key in _ALERT_KEYS},
        "since": iso(alert.since_ms, result.zone),
        "began": iso(alert.began_ms, result.zone),
    }


def _window(result: Report, window: Window) -> dict[str, Any]:
    def details(row: int) -> dict[str, Any]:
        listed = [each._asdict() for each in bins(result, window, row)]
        return {"bins": listed, "unseen": window.unseen_names(row)}

    return {
        "window": window.name,
        "start": iso(window.extent.start_ms, result.zone),
        "end": iso(window.extent.end_ms, result.zone),
        **window_figures(window),
        "features": {
            name: figures | details(result.reference.reported[name])
            for name, figures in feature_figures(result, window).items()
        },
        "alerts": [_alert(result, each) for each in result.alerts if each.window == window.name],
    }


def _cohort(result: Report, cohort_result: CohortResult) -> dict[str, Any]:
    cohort = cohort_result.cohort
    return {
        "cohort": cohort.name,
        "start": iso(cohort.start_ms, result.zone),
        "end": iso(cohort.end_ms, result.zone),
        **cohort_figures(cohort),
        "features": cohort_feature_figures(result, cohort),
        "bands": band_figures(cohort),
        "notes": cohort.notes,
        "alerts": [_alert(result, each) for each in cohort_result.alerts],
        "diagnosis": cohort_result.diagnosis,
    }
