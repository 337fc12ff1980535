"""Turn the monitor's reports into Prometheus series."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from streamdrift.core.alerts.diagnosis import DIAGNOSES
from streamdrift.core.report.figures import Figures, cohort_figures, defined, window_figures
from streamdrift.core.report.monitor import MonitorReport
from streamdrift.core.report.report import worst_by_feature
from streamdrift.core.schema.metrics import KINDS
from streamdrift.outputs.prometheus.catalogue import CATALOGUE, OF_COHORT, OF_COHORT_FEATURE
from streamdrift.outputs.prometheus.exposition import Exposition, Labels

WORST_NAMED = 5
FEATURES_WITH_BINS = 60

Series = Iterator[tuple[list[str], Figures]]


def _series(report: MonitorReport) -> Series:
    model = report.model
    yield [model], report.model_figures if report.evaluator else report.replica_figures
    yield [model, report.topic], {"consumer_lag_messages": report.health.lag_messages}
    if labels := report.labels:
        yield [model, labels.topic], {"consumer_lag_messages": labels.health.lag_messages}
    yield [model, report.reference.fingerprint], {"baseline_info": 1}
    for reason, count in report.rejections.items():
        yield [model, reason], {"rejected_total": count}
    if not report.evaluator:
        return
    for window in report.windows:
        yield [model, window.name], window_figures(window)
        for feature, figures in report.feature_figures(window).items():
            yield [model, window.name, feature], figures
    yield from _alert_series(report)
    yield from _bin_series(report)
    yield from _cohort_series(report)


def _cohort_series(report: MonitorReport) -> Series:
    model, cohort = report.model, report.cohort
    for kind in DIAGNOSES:
        yield [model, kind], {"diagnosis": kind in report.diagnosis.kinds}
    if cohort is None:
        return
    overall = cohort_figures(cohort)
    yield [model], {metric.name: overall[metric.name] for metric in OF_COHORT}
    for feature, figures in report.feature_figures(cohort).items():
        yield [model, feature], {metric.name: figures[metric.name] for metric in OF_COHORT_FEATURE}
    for at, band in enumerate(cohort.bands, start=1):
        rates = {"band_bad_rate": band.bad_rate}
        predicted = {"band_predicted_bad_rate": defined(band.predicted_bad_rate)}
        yield [model, f"{at:03} {band.label}"], rates | predicted


def _alert_series(report: MonitorReport) -> Series:
    model, tiers = report.model, report.rulebook.tiers
    for alert in report.alerts:
        for tier in tiers[: alert.level]:
            yield [model, alert.window, alert.feature, alert.metric, alert.kind, tier], {"alert": 1}
    for kind, (level, tier) in product(KINDS, enumerate(tiers, start=1)):
        worst = worst_by_feature(a for a in report.alerts if a.kind == kind and a.level >= level)
        yield [model, kind, tier], {"alerting_features": len(worst)}
        for rank, alert in enumerate(list(worst.values())[:WORST_NAMED], start=1):
            labels = [model, kind, tier, str(rank), alert.feature, alert.metric, alert.window]
            yield labels, {"worst_alert_value": alert.value}
    for window, limits in report.rulebook.limits.items():
        if "psi" in limits:
            for tier, thresholds in zip(tiers, limits["psi"].thresholds.tolist(), strict=True):
                for feature, row in report.reference.reported.items():
                    yield (
                        [model, window, feature, tier],
                        {"psi_threshold": defined(thresholds[row])},
                    )


def _bin_series(report: MonitorReport) -> Series:
    """Yield bin shares for the features that moved most. All would triple a wide model's series."""
    reference, longest = report.reference, report.windows[-1]
    psi = np.nan_to_num(longest.by_feature["psi"])
    alerting = worst_by_feature(report.feature_alerts)
    ranked = sorted(reference.reported.items(), key=lambda f: (f[0] not in alerting, -psi[f[1]]))
    for feature, row in ranked[:FEATURES_WITH_BINS]:
        for window in report.windows:
            events = window.events
            for at, each in enumerate(report.bins(window, row), start=1):
                name = f"{at:03} {each.label}"  # so that they sort in order
                if window is longest:
                    share = each.baseline_count / reference.baseline.rows
                    yield [report.model, feature, name], {"baseline_bin_ratio": share}
                if events:
                    yield (
                        [report.model, window.name, feature, name],
                        {"bin_ratio": each.count / events},
                    )


def exposition(reports: Sequence[MonitorReport], writer: Exposition | None = None) -> bytes:
    """Write the scrape. A writer that has been used before is quicker."""
    values: dict[str, dict[Labels, float]] = {metric.name: {} for metric in CATALOGUE}
    for report in reports:
        for labels, figures in _series(report):
            key = tuple(labels)
            for name, value in figures.items():
                if value is not None:
                    values[name][key] = value
    return (writer or Exposition()).text(values)
