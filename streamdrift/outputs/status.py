"""Snapshots as JSON. Keys carry the metrics' names, and an undefined statistic is null."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec

from streamdrift.core.appraisal import Appraisal
from streamdrift.core.snapshot import Result, Snapshot
from streamdrift.core.tiers import Alert
from streamdrift.core.window import Window
from streamdrift.outputs.figures import (
    bins,
    feature_figures,
    model_figures,
    rejections,
    window_figures,
)
from streamdrift.outputs.outcomes import band_figures, cohort_feature_figures, cohort_figures

VERSION = 1

_ALERT_KEYS = ("feature", "metric", "kind", "tier", "value", "threshold")


def status_json(snapshots: Sequence[Snapshot]) -> bytes:
    return msgspec.json.encode({"version": VERSION, "models": list(map(_model, snapshots))})


def _model(snapshot: Snapshot) -> dict[str, Any]:
    return {
        "name": snapshot.model,
        "topic": snapshot.topic,
        "fingerprint": snapshot.reference.fingerprint,
        **model_figures(snapshot),
        "consumer_lag_messages": snapshot.health.lag_messages,
        "rejected_total": rejections(snapshot),
        "problems": snapshot.health.problems,
        "windows": [_window(snapshot, window) for window in snapshot.windows],
        "cohorts": [_cohort(snapshot, each) for each in snapshot.appraisals],
        "diagnosis": snapshot.diagnosis,
    }


def _moment(result: Result, ms: int | None) -> str | None:
    if ms is None:
        return None
    return datetime.fromtimestamp(ms / 1000, result.zone).isoformat(timespec="seconds")


def _alert(result: Result, alert: Alert) -> dict[str, Any]:
    return {
        **{key: getattr(alert, key) for key in _ALERT_KEYS},
        "since": _moment(result, alert.since_ms or None),
        "began": _moment(result, alert.began_ms),
    }


def _window(result: Result, window: Window) -> dict[str, Any]:
    def details(row: int) -> dict[str, Any]:
        listed = [each._asdict() for each in bins(result, window, row)]
        return {"bins": listed, "unseen": window.unseen_names(row)}

    return {
        "window": window.name,
        "start": _moment(result, window.extent.start_ms),
        "end": _moment(result, window.extent.end_ms),
        **window_figures(window),
        "features": {
            name: figures | details(result.reference.reported[name])
            for name, figures in feature_figures(result, window).items()
        },
        "alerts": [_alert(result, each) for each in result.alerts if each.window == window.name],
    }


def _cohort(result: Result, appraisal: Appraisal) -> dict[str, Any]:
    cohort = appraisal.cohort
    return {
        "cohort": cohort.name,
        "start": _moment(result, cohort.start_ms),
        "end": _moment(result, cohort.end_ms),
        **cohort_figures(cohort),
        "features": cohort_feature_figures(result, cohort),
        "bands": band_figures(cohort),
        "notes": cohort.notes,
        "alerts": [_alert(result, each) for each in appraisal.alerts],
        "diagnosis": appraisal.diagnosis,
    }
