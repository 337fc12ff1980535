"""Snapshots in Prometheus's text format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from streamdrift.core.snapshot import Snapshot
from streamdrift.outputs.catalogue import CATALOGUE, PREFIX
from streamdrift.outputs.figures import (
    Figures,
    feature_figures,
    model_figures,
    rejections,
    window_figures,
)


def _series(snapshot: Snapshot) -> Iterator[tuple[list[str], Figures]]:
    model = snapshot.model
    yield [model], model_figures(snapshot)
    yield [model, snapshot.topic], {"consumer_lag_messages": snapshot.health.lag_messages}
    yield [model, snapshot.reference.fingerprint], {"baseline_info": 1}
    for reason, count in rejections(snapshot).items():
        yield [model, reason], {"rejected_total": count}
    for window in snapshot.windows:
        yield [model, window.name], window_figures(window)
        for feature, figures in feature_figures(snapshot, window).items():
            yield [model, window.name, feature], figures


@dataclass
class _SnapshotCollector(Collector):
    snapshots: Sequence[Snapshot]

    def collect(self) -> list[Metric]:
        families = {
            metric.name: (
                CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
            )(PREFIX + metric.name, metric.help, labels=metric.labels)
            for metric in CATALOGUE
        }
        for snapshot in self.snapshots:
            for labels, figures in _series(snapshot):
                for name, value in figures.items():
                    if value is not None:
                        families[name].add_metric(labels, value)
        return [family for family in families.values() if family.samples]


def exposition(snapshots: Sequence[Snapshot]) -> bytes:
    return generate_latest(_SnapshotCollector(snapshots))
