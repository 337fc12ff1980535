"""Snapshots as Prometheus series."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from streamdrift.core.alerts.diagnosis import DIAGNOSES
from streamdrift.core.alerts.rules import KINDS
from streamdrift.core.report.snapshot import MonitorReport
from streamdrift.outputs.figures import (
    Figures,
    bins,
    defined,
    feature_figures,
    model_figures,
    rejections,
    replica_figures,
    window_figures,
    worst_by_feature,
)
from streamdrift.outputs.outcomes import cohort_feature_figures, cohort_figures
from streamdrift.outputs.prometheus.catalogue import CATALOGUE, OF_COHORT
from streamdrift.outputs.prometheus.exposition import Exposition, Labels

WORST_NAMED = 5
FEATURES_WITH_BINS = 60

Series = Iterator[tuple[list[str], Figures]]


def _series(snapshot: MonitorReport) -> Series:
    model = snapshot.model
    yield [model], model_figures(snapshot) if snapshot.evaluator else replica_figures(snapshot)
    yield [model, snapshot.topic], {"consumer_lag_messages": snapshot.health.lag_messages}
    if labels := snapshot.labels:
        yield [model, labels.topic], {"consumer_lag_messages": labels.health.lag_messages}
    yield [model, snapshot.reference.fingerprint], {"baseline_info": 1}
    for reason, count in rejections(snapshot).items():
        yield [model, reason], {"rejected_total": count}
    if not snapshot.evaluator:
        return
    for window in snapshot.windows:
        yield [model, window.name], window_figures(window)
        for feature, figures in feature_figures(snapshot, window).items():
            yield [model, window.name, feature], figures
    yield from _alert_series(snapshot)
    yield from _bin_series(snapshot)
    yield from _cohort_series(snapshot)


def _cohort_series(snapshot: MonitorReport) -> Series:
    model, cohort = snapshot.model, snapshot.cohort
    for kind in DIAGNOSES:
        yield [model, kind], {"diagnosis": kind in snapshot.diagnosis.kinds}
    if cohort is None:
        return
    overall = cohort_figures(cohort)
    yield [model], {metric.name: overall[metric.name] for metric in OF_COHORT}
    for feature, figures in cohort_feature_figures(snapshot, cohort).items():
        yield [model, feature], {k: v for k, v in figures.items() if "information_value" in k}
    for at, band in enumerate(cohort.bands, start=1):
        rates = {"band_bad_rate": band.bad_rate}
        predicted = {"band_predicted_bad_rate": defined(band.predicted_bad_rate)}
        yield [model, f"{at:03} {band.label}"], rates | predicted


def _alert_series(snapshot: MonitorReport) -> Series:
    model, tiers = snapshot.model, snapshot.rulebook.tiers
    for alert in snapshot.alerts:
        for tier in tiers[: alert.level]:
            yield [model, alert.window, alert.feature, alert.metric, alert.kind, tier], {"alert": 1}
    for kind, (level, tier) in product(KINDS, enumerate(tiers, start=1)):
        worst = worst_by_feature(a for a in snapshot.alerts if a.kind == kind and a.level >= level)
        yield [model, kind, tier], {"alerting_features": len(worst)}
        for rank, alert in enumerate(list(worst.values())[:WORST_NAMED], start=1):
            labels = [model, kind, tier, str(rank), alert.feature, alert.metric, alert.window]
            yield labels, {"worst_alert_value": alert.value}
    for window, limits in snapshot.rulebook.limits.items():
        if "psi" in limits:
            for tier, thresholds in zip(tiers, limits["psi"].thresholds.tolist(), strict=True):
                for feature, row in snapshot.reference.reported.items():
                    yield (
                        [model, window, feature, tier],
                        {"psi_threshold": defined(thresholds[row])},
                    )


def _bin_series(snapshot: MonitorReport) -> Series:
    """Bins would triple a wide model's series, so only the features that moved most have them."""
    reference, longest = snapshot.reference, snapshot.windows[-1]
    psi = np.nan_to_num(longest.by_feature["psi"])
    alerting = worst_by_feature(snapshot.feature_alerts)
    ranked = sorted(reference.reported.items(), key=lambda f: (f[0] not in alerting, -psi[f[1]]))
    for feature, row in ranked[:FEATURES_WITH_BINS]:
        for window in snapshot.windows:
            events = window.distribution.counts.events
            for at, each in enumerate(bins(snapshot, window, row), start=1):
                name = f"{at:03} {each.label}"  # so that they sort in order
                if window is longest:
                    share = each.baseline_count / reference.baseline.rows
                    yield [snapshot.model, feature, name], {"baseline_bin_ratio": share}
                if events:
                    yield (
                        [snapshot.model, window.name, feature, name],
                        {"bin_ratio": each.count / events},
                    )


def exposition(snapshots: Sequence[MonitorReport], writer: Exposition | None = None) -> bytes:
    """A writer that has been used before is quicker."""
    values: dict[str, dict[Labels, float]] = {metric.name: {} for metric in CATALOGUE}
    for snapshot in snapshots:
        for labels, figures in _series(snapshot):
            key = tuple(labels)
            for name, value in figures.items():
                if value is not None:
                    values[name][key] = value
    return (writer or Exposition()).text(values)
