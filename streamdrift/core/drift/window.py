"""Measure a rolling window or a period against the baseline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.scans import BinnedPane, Scan, scan
from streamdrift.core.histogram.panes import PaneRange
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.schema.metrics import METRICS, SCANS, Subject
from streamdrift.core.schema.scope import Period, RollingWindow
from streamdrift.core.stats.distribution import Distribution, distribution, drift, psi_by_bin
from streamdrift.core.values.arrays import Floats


@dataclass(frozen=True)
class WindowPanes:
    """Where a rolling window stands in its stream."""

    span: PaneRange
    binned_panes: tuple[BinnedPane, ...]  # oldest first; those before the window are for the trend
    oldest: int  # the pane from which `binned_panes` are complete
    version: int = 0  # rises whenever the window gains an event
    partial: bool = False  # whether the window lacks panes from before it was configured
    scanned: bool = True  # whether the scans are computed


@dataclass(frozen=True)
class MeasuredWindow:
    """The drift statistics of a rolling window's or a period's events. NaN means undefined."""

    scope: RollingWindow | Period
    timeline: WindowPanes | None  # None for a period, and until a stream's first event
    distribution: Distribution
    bin_psi: Floats  # (features, bins): each bin's term of the PSI
    scans: Mapping[str, Scan]  # by metric
    by_feature: Mapping[str, Floats]  # by metric, each (features,)
    overall: Mapping[str, float]  # by metric

    @property
    def name(self) -> str:
        return self.scope.name

    @property
    def is_period(self) -> bool:
        return isinstance(self.scope, Period)

    @property
    def events(self) -> int:
        return self.distribution.summary.events

    @property
    def extent(self) -> Period:
        """The time that it covers now."""
        if isinstance(self.scope, Period):
            return self.scope
        if self.timeline is None:
            return Period(self.name)
        span = self.timeline.span
        return Period(self.name, span.start, span.end, self.timeline.partial)

    def unseen_names(self, row: int) -> dict[str, int]:
        """Return a feature's events by new category, for those that may be named, most first."""
        events = {
            each.name: each.events
            for (at, _), each in self.distribution.summary.unseen.items()
            if at == row and each.name and each.may_be_named
        }
        return {name: events[name] for name in sorted(events, key=lambda n: (-events[n], n))}


def measure(
    reference: CompiledBaseline,
    scope: RollingWindow | Period,
    summary: Summary,
    timeline: WindowPanes | None = None,
) -> MeasuredWindow:
    """Compute every drift statistic of the summarised events."""
    current = distribution(reference.layout, summary)
    by_feature = drift(reference.layout, current, reference.distribution)
    scans = {}
    if timeline and timeline.scanned:
        scans = scan(reference, timeline.span, timeline.binned_panes)
    for spec in SCANS:
        undefined = np.full(len(reference.rows), np.nan)
        by_feature[spec.name] = scans[spec.name].value if scans else undefined

    score = reference.score_row
    overall: dict[str, float] = {"window_events": summary.events}
    for spec in METRICS.values():
        if spec.subject is Subject.SCORE:
            values = by_feature[spec.statistic]
            overall[spec.name] = math.nan if score is None else float(values[score])
    expected = (math.nan, math.nan)
    if reference.expectation:
        expected = reference.expectation.expect(summary.cells[score])
    overall["expected_bad_rate"], overall["expected_auc"] = expected

    bin_psi = psi_by_bin(current.bins, reference.distribution.bins)
    return MeasuredWindow(scope, timeline, current, bin_psi, scans, by_feature, overall)
