"""Write Prometheus's text format, quickly enough for tens of thousands of series.

The client library takes 10 microseconds to format a series. Names and labels seldom change between
refreshes, so its text for them is cached, and only the values are written anew.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from streamdrift.outputs.prometheus.catalogue import CATALOGUE, PREFIX, PrometheusMetric

Labels = tuple[str, ...]


@dataclass
class _OneFamily(Collector):
    """Offers one family of metrics to `generate_latest`."""

    family: Family

    def collect(self) -> list[Family]:
        return [self.family]


def _format_series(metric: PrometheusMetric, series: list[Labels]) -> tuple[str, dict[Labels, str]]:
    """Return the metric's HELP and TYPE lines, and each series' line without its value."""
    kind = CounterMetricFamily if metric.is_counter else GaugeMetricFamily
    family = kind(PREFIX + metric.name, metric.help, labels=metric.labels)
    for labels in series:
        family.add_metric(labels, 0)
    help_line, type_line, *lines, _ = generate_latest(_OneFamily(family)).decode().split("\n")
    # In the text format, a sample with no timestamp ends with a space and its value.
    prefixes = (line.rpartition(" ")[0] for line in lines)
    return f"{help_line}\n{type_line}\n", dict(zip(series, prefixes, strict=True))


class Exposition:
    """Writes scrapes. Keep one, so that its cache is used."""

    def __init__(self) -> None:
        self._formatted: dict[PrometheusMetric, tuple[str, dict[Labels, str]]] = {}

    def text(self, values: Mapping[str, Mapping[Labels, float]]) -> bytes:
        """Write a scrape. `values` are by the metric's name, and then by the series' labels."""
        return "".join(self._lines(values)).encode()

    def _lines(self, values: Mapping[str, Mapping[Labels, float]]) -> Iterator[str]:
        for metric in CATALOGUE:
            series = values[metric.name]
            if not series:
                continue
            header, prefixes = self._formatted.get(metric, ("", {}))
            new = [labels for labels in series if labels not in prefixes]
            if new:
                header, added = _format_series(metric, new)
                prefixes = {labels: prefixes.get(labels) or added[labels] for labels in series}
                self._formatted[metric] = header, prefixes
            yield header
            yield from (f"{prefixes[labels]} {float(value)}\n" for labels, value in series.items())
