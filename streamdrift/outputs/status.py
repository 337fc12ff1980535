"""Write reports as JSON. Keys carry the metrics' names, and an undefined statistic is null."""

from collections.abc import Sequence
from typing import Any

import msgspec

from streamdrift.core.alerts.cohort_result import CohortResult
from streamdrift.core.alerts.state import Alert
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.report.figures import band_figures, cohort_figures, defined, window_figures
from streamdrift.core.report.monitor import MonitorReport
from streamdrift.core.report.periods import PeriodReport
from streamdrift.core.report.replay import ReplayReport
from streamdrift.core.report.report import Report
from streamdrift.core.report.wording import iso

VERSION = 1

_ALERT_KEYS = ("feature", "metric", "kind", "tier", "value", "threshold")


def status_json(reports: Sequence[MonitorReport | PeriodReport | ReplayReport]) -> bytes:
    return msgspec.json.encode({"version": VERSION, "models": list(map(_model, reports))})


def _model(report: MonitorReport | PeriodReport | ReplayReport) -> dict[str, Any]:
    model = {
        "name": report.model,
        "fingerprint": report.reference.fingerprint,
        **(_monitor(report) if isinstance(report, MonitorReport) else _source(report)),
        "windows": [_window(report, window) for window in report.windows],
        "cohorts": [_cohort(report, each) for each in report.cohort_results],
    }
    if isinstance(report, ReplayReport):
        model["transitions"] = _transitions(report)
    return model


def _monitor(report: MonitorReport) -> dict[str, Any]:
    return {
        "topic": report.topic,
        **report.model_figures,
        "consumer_lag_messages": report.health.lag_messages,
        "label_lag_messages": report.labels.health.lag_messages if report.labels else None,
        "rejected_total": report.rejections,
        "problems": report.health.problems,
        "diagnosis": report.diagnosis,
    }


def _source(report: PeriodReport | ReplayReport) -> dict[str, Any]:
    return {
        "source": report.source.name,
        "retired": report.source.retired,
        "baseline_prediction_mean": defined(report.reference.prediction_mean),
        "events_total": report.source.events,
        "filtered_total": report.source.filtered,
        "rejected_total": report.source.rejected,
        "problems": report.source.problems,
    }


def _transitions(report: ReplayReport) -> list[dict[str, Any]]:
    tiers = [None, *report.rulebook.tiers]
    return [
        {
            "time": iso(each.time_ms, report.zone),
            **{key: getattr(each, key) for key in ("window", "feature", "metric", "kind")},
            "from": tiers[each.before],
            "to": tiers[each.after],
            "value": each.value,
        }
        for each in report.transitions
        if each.before != each.after
    ]


def _alert(report: Report, alert: Alert) -> dict[str, Any]:
    return {
        **{key: getattr(alert, key) for key in _ALERT_KEYS},
        "since": iso(alert.since_ms, report.zone),
        "began": iso(alert.began_ms, report.zone),
    }


def _window(report: Report, window: MeasuredWindow) -> dict[str, Any]:
    def details(row: int) -> dict[str, Any]:
        bins = [each._asdict() for each in report.bins(window, row)]
        return {"bins": bins, "unseen": window.unseen_names(row)}

    alerts = (each for each in report.alerts if each.window == window.name)
    return {
        "window": window.name,
        "start": iso(window.extent.start_ms, report.zone),
        "end": iso(window.extent.end_ms, report.zone),
        **window_figures(window),
        "features": {
            name: figures | details(report.reference.reported[name])
            for name, figures in report.feature_figures(window).items()
        },
        "alerts": [_alert(report, each) for each in alerts if not each.on_outcomes],
    }


def _cohort(report: Report, result: CohortResult) -> dict[str, Any]:
    cohort = result.cohort
    return {
        "cohort": cohort.name,
        "start": iso(cohort.start_ms, report.zone),
        "end": iso(cohort.end_ms, report.zone),
        **cohort_figures(cohort),
        "features": report.feature_figures(cohort),
        "bands": band_figures(cohort),
        "notes": cohort.notes,
        "alerts": [_alert(report, each) for each in result.alerts],
        "diagnosis": result.diagnosis,
    }
