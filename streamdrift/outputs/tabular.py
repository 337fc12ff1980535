"""A review as flat rows, under the names that the JSON uses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from streamdrift.core.review import Review
from streamdrift.core.scans import SCANS
from streamdrift.outputs.figures import bins, feature_figures, window_figures, worst_by_feature
from streamdrift.outputs.status import iso
from streamdrift.outputs.verdict import alerts_by_window


@dataclass(frozen=True)
class Rows:
    kinds: Mapping[str, type]  # by column
    rows: Sequence[Mapping[str, object]]


def windows(review: Review) -> Rows:
    own = alerts_by_window(review)
    rows = [
        {
            "window": each.name,
            "start": iso(each.extent.start_ms, review.zone),
            "end": iso(each.extent.end_ms, review.zone),
            "tier": next((alert.tier for alert in own[each.name]), None),
            **window_figures(each),
        }
        for each in review.windows
    ]
    kinds: dict[str, type] = dict.fromkeys(rows[0], float)
    kinds |= dict.fromkeys(["window", "start", "end", "tier"], str)
    return Rows(kinds | {"window_events": int, "window_partial": bool}, rows)


def features(review: Review) -> Rows:
    own, rows = alerts_by_window(review), []
    for window in review.windows:
        tiers = {name: alert.tier for name, alert in worst_by_feature(own[window.name]).items()}
        for name, figures in feature_figures(review, window).items():
            rows.append(
                {"window": window.name, "feature": name, "tier": tiers.get(name), **figures}
            )
    metrics = (name for name in review.windows[0].by_feature if name not in SCANS)
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "tier"], str)
    return Rows(texts | dict.fromkeys(metrics, float), rows)


def bin_counts(review: Review) -> Rows:
    rows = [
        {"window": window.name, "feature": name, **each._asdict()}
        for window in review.windows
        for name, row in review.reference.reported.items()
        for each in bins(review, window, row)
    ]
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "label"], str)
    return Rows(texts | {"baseline_count": int, "count": int, "psi": float}, rows)


def alerts(review: Review) -> Rows:
    texts: dict[str, type] = dict.fromkeys(["window", "feature", "metric", "kind", "tier"], str)
    return Rows(texts | {"value": float, "threshold": float}, list(map(vars, review.alerts)))
