"""One window's counts, measured against the baseline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.scans import SCANS, BinnedPane, Scan, scan
from streamdrift.core.histogram.panes import PaneRange
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.stats.distribution import Distribution, distribution, drift, psi_by_bin
from streamdrift.core.values.arrays import Floats

# The score's own statistics, under the names that they have as the model's.
PREDICTION = {"prediction_mean": "mean", "prediction_shift": "mean_shift"}


@dataclass(frozen=True)
class Timeline:
    """Where a window stands in a stream."""

    span: PaneRange
    binned_panes: tuple[
        BinnedPane, ...
    ]  # oldest first: the window's panes, and earlier ones for the trend
    oldest: int  # the pane from which `binned_panes` are complete
    version: int = 0  # rises whenever the window gains an event
    partial: bool = False
    scanned: bool = True


@dataclass(frozen=True)
class Period:
    """Where a window stands that does not roll: a month, a run of rows, a whole file."""

    start_ms: int | None = None
    end_ms: int | None = None
    partial: bool = False


@dataclass(frozen=True)
class Window:
    name: str
    timeline: Timeline | None  # None for a period, and until a stream's first event
    distribution: Distribution
    bin_psi: Floats
    scans: Mapping[str, Scan]
    by_feature: Mapping[str, Floats]  # by metric; NaN where undefined
    overall: Mapping[str, float]
    period: Period | None = None

    @property
    def extent(self) -> Period:
        if line := self.timeline:
            return Period(line.span.start, line.span.end, line.partial)
        return self.period or Period()

    def unseen_names(self, row: int) -> dict[str, int]:
        """Events by new category, most frequent first, for those that may be shown."""
        events = {
            each.name: each.events
            for (at, _), each in self.distribution.counts.unseen.items()
            if at == row and each.name and each.may_be_named
        }
        return {name: events[name] for name in sorted(events, key=lambda n: (-events[n], n))}


def measure(
    reference: CompiledBaseline, name: str, counts: Summary, timeline: Timeline | None = None
) -> Window:
    window = distribution(reference.layout, counts)
    by_feature = drift(reference.layout, window, reference.distribution)
    scans = (
        scan(reference, timeline.span, timeline.binned_panes)
        if timeline and timeline.scanned
        else {}
    )
    for metric in SCANS:
        by_feature[metric] = scans[metric].value if scans else np.full(len(counts.cells), np.nan)
    score, expectation = reference.score_row, reference.expectation
    bad_rate, auc = expectation.expect(counts.cells[score]) if expectation else (math.nan, math.nan)
    overall = {
        "window_events": counts.events,
        **{
            metric: math.nan if score is None else float(by_feature[own][score])
            for metric, own in PREDICTION.items()
        },
        "expected_bad_rate": bad_rate,
        "expected_auc": auc,
    }
    bin_psi = psi_by_bin(window.bins, reference.distribution.bins)
    return Window(name, timeline, window, bin_psi, scans, by_feature, overall)
