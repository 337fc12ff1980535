"""One window's counts, measured against the baseline."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from streamdrift.core.arrays import Floats
from streamdrift.core.counting.counts import Counts
from streamdrift.core.counting.panes import Span
from streamdrift.core.drift.reference import Reference
from streamdrift.core.drift.scans import SCANS, Brief, Scan, scan
from streamdrift.core.drift.statistics import Profile, drift, profile, psi_by_bin

# The score's own statistics, under the names that they have as the model's.
PREDICTION = {"prediction_mean": "mean", "prediction_shift": "mean_shift"}


@dataclass(frozen=True)
class Timeline:
    """Where a window stands in a stream."""

    span: Span
    briefs: tuple[Brief, ...]  # oldest first: the window's panes, and earlier ones for the trend
    oldest: int  # the pane from which `briefs` are complete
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
    profile: Profile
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
            for (at, _), each in self.profile.counts.unseen.items()
            if at == row and each.name and each.may_be_named
        }
        return {name: events[name] for name in sorted(events, key=lambda n: (-events[n], n))}


def measure(
    reference: Reference, name: str, counts: Counts, timeline: Timeline | None = None
) -> Window:
    window = profile(reference.grid, counts)
    by_feature = drift(reference.grid, window, reference.profile)
    scans = scan(reference, timeline.span, timeline.briefs) if timeline and timeline.scanned else {}
    for metric in SCANS:
        by_feature[metric] = scans[metric].value if scans else np.full(len(counts.cells), np.nan)
    score, yardstick = reference.score_row, reference.yardstick
    bad_rate, auc = yardstick.expect(counts.cells[score]) if yardstick else (math.nan, math.nan)
    overall = {
        "window_events": counts.events,
        **{
            metric: math.nan if score is None else float(by_feature[own][score])
            for metric, own in PREDICTION.items()
        },
        "expected_bad_rate": bad_rate,
        "expected_auc": auc,
    }
    bin_psi = psi_by_bin(window.bins, reference.profile.bins)
    return Window(name, timeline, window, bin_psi, scans, by_feature, overall)
