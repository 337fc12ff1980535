"""A snapshot's figures under their metrics' names, with None for whatever is undefined."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.drift.window import Window
from streamdrift.core.report.rejections import REJECTIONS
from streamdrift.core.report.snapshot import LabelStatus, MonitorReport, Report
from streamdrift.outputs.prometheus.catalogue import CATALOGUE, MODEL

Figures = dict[str, float | None]

_COUNTERS = [m.name for m in CATALOGUE if m.labels == MODEL and m.name.endswith("_total")]


def defined(value: float) -> float | None:
    return value if math.isfinite(value) else None


def replica_figures(snapshot: MonitorReport) -> Figures:
    """What every replica exports, whether or not it evaluates."""
    return {
        **{name: snapshot.health.totals.get(name, 0) for name in _COUNTERS},
        "caught_up": snapshot.health.caught_up,
        "evaluator": snapshot.evaluator,
    }


def model_figures(snapshot: MonitorReport) -> Figures:
    last_event_ms = snapshot.last_event_ms
    return {
        "baseline_prediction_mean": defined(snapshot.reference.prediction_mean),
        **replica_figures(snapshot),
        "last_gap_timestamp_seconds": (snapshot.last_gap_ms or 0) / 1000,
        "silence_seconds": snapshot.health.silence_ms / 1000,
        "max_silence_seconds": snapshot.health.max_silence_ms / 1000,
        "last_event_timestamp_seconds": None if last_event_ms is None else last_event_ms / 1000,
        "evaluated_timestamp_seconds": snapshot.evaluated_ms / 1000,
        **(_label_figures(snapshot.labels) if snapshot.labels else {}),
    }


def _label_figures(labels: LabelStatus) -> Figures:
    return {
        "unmatched_labels": labels.unmatched,
        "label_silence_seconds": labels.health.silence_ms / 1000,
        "label_max_silence_seconds": labels.health.max_silence_ms / 1000,
        "label_progress_timestamp_seconds": labels.progress_ms / 1000 or None,
    }


def rejections(snapshot: MonitorReport) -> dict[str, int]:
    """Every reason, so that the first reject shows as a rise from 0."""
    return {reason: snapshot.health.rejected.get(reason, 0) for reason in REJECTIONS}


def window_figures(window: Window) -> Figures:
    overall = {name: defined(value) for name, value in window.overall.items()}
    return {**overall, "window_partial": window.extent.partial}


def feature_figures(result: Report, window: Window) -> dict[str, Figures]:
    columns = {metric: values.tolist() for metric, values in window.by_feature.items()}
    return {
        name: {metric: defined(values[row]) for metric, values in columns.items()}
        for name, row in result.reference.reported.items()
    }


class BinFigures(NamedTuple):
    label: str
    baseline_count: int
    count: int  # type: ignore[assignment]
    psi: float | None


def bins(result: Report, window: Window, row: int) -> list[BinFigures]:
    reference = result.reference
    columns = (reference.distribution.bins[row].tolist(), window.distribution.bins[row].tolist())
    terms = map(defined, window.bin_psi[row].tolist())
    return list(map(BinFigures, reference.layout.labels[row], *columns, terms))


def worst_by_feature(alerts: Iterable[Alert]) -> dict[str, Alert]:
    """Each feature's first alert. A result's alerts come worst first."""
    worst: dict[str, Alert] = {}
    for alert in alerts:
        worst.setdefault(alert.feature, alert)
    return worst
