"""Snapshots as JSON. Keys carry the metrics' names, and an undefined statistic is null."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec

from streamdrift.core.snapshot import Snapshot, Window
from streamdrift.outputs.figures import (
    defined,
    feature_figures,
    model_figures,
    rejections,
    window_figures,
)

VERSION = 1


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
    }


def _window(snapshot: Snapshot, window: Window) -> dict[str, Any]:
    reference, span = snapshot.reference, window.span

    def moment(ms: int) -> str:
        return datetime.fromtimestamp(ms / 1000, snapshot.zone).isoformat(timespec="seconds")

    def bins(row: int) -> list[dict[str, Any]]:
        columns = (reference.profile.bins[row], window.profile.bins[row], window.bin_psi[row])
        return [
            {"label": label, "baseline_count": before, "count": now, "psi": defined(psi)}
            for label, before, now, psi in zip(
                reference.grid.labels[row], *(column.tolist() for column in columns), strict=False
            )
        ]

    return {
        "window": window.name,
        "start": moment(span.start) if span else None,
        "end": moment(span.end) if span else None,
        **window_figures(window),
        "features": {
            name: {**figures, "bins": bins(reference.reported[name])}
            for name, figures in feature_figures(snapshot, window).items()
        },
    }
