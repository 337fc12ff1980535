"""Prometheus's text format, quickly enough for tens of thousands of series.

The client library takes 10 microseconds to spell a series. Names and labels seldom change between
refreshes, so its spelling is kept, and only the values are written anew.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from streamdrift.outputs.prometheus.catalogue import CATALOGUE, PREFIX, Metric

Labels = tuple[str, ...]


@dataclass
class _Only(Collector):
    family: Family

    def collect(self) -> list[Family]:
        return [self.family]


def _spelled(metric: Metric, series: list[Labels]) -> tuple[str, dict[Labels, str]]:
    """The lines that head the metric, and the line of each series up to its value."""
    kind = CounterMetricFamily if metric.name.endswith("_total") else GaugeMetricFamily
    family = kind(PREFIX + metric.name, metric.help, labels=metric.labels)
    for labels in series:
        family.add_metric(labels, 0)
    help_, type_, *lines, _ = generate_latest(_Only(family)).decode().split("\n")
    # In the text format, a sample with no timestamp ends with a space and its value.
    starts = (line.rpartition(" ")[0] for line in lines)
    return f"{help_}\n{type_}\n", dict(zip(series, starts, strict=True))


class Exposition:
    def __init__(self) -> None:
        self._known: dict[Metric, tuple[str, dict[Labels, str]]] = {}

    def text(self, values: Mapping[str, Mapping[Labels, float]]) -> bytes:
        """`values` are by the metric's name, then the series' labels."""
        return "".join(self._lines(values)).encode()

    def _lines(self, values: Mapping[str, Mapping[Labels, float]]) -> Iterator[str]:
        for metric in (each for each in CATALOGUE if values[each.name]):
            series = values[metric.name]
            head, starts = self._known.get(metric, ("", {}))
            if new := [labels for labels in series if labels not in starts]:
                head, added = _spelled(metric, new)
                starts = {labels: starts.get(labels) or added[labels] for labels in series}
                self._known[metric] = head, starts
            yield head
            yield from (f"{starts[labels]} {float(value)}\n" for labels, value in series.items())
