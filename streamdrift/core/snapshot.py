"""The immutable result of one evaluation. Every output reads this and computes nothing more."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo

from streamdrift.core.arrays import Floats
from streamdrift.core.baseline import Baseline
from streamdrift.core.counts import Counts
from streamdrift.core.drift import Profile, drift, profile, psi_by_bin
from streamdrift.core.grid import Grid
from streamdrift.core.panes import Span

REJECTIONS = {
    "empty": "the message has no content",
    "too_large": "the message is over 8 MiB",
    "too_deep": "the message is nested too deeply to parse",
    "not_json": "the message is not whole JSON",
    "not_object": "the message is JSON, but not an object",
    "bad_time": "the time field is neither ISO 8601 nor an epoch",
    "future_time": "the time is over 14 hours in the future",
}


@dataclass(frozen=True)
class Reference:
    """A baseline, made ready to compare windows with."""

    baseline: Baseline
    fingerprint: str
    grid: Grid
    profile: Profile
    reported: Mapping[str, int]  # the grid's row, by feature

    @classmethod
    def of(cls, baseline: Baseline, fingerprint: str, exclude: Collection[str] = ()) -> "Reference":
        grid = Grid(baseline.features)
        counts = grid.from_tallies([feature.rows for feature in baseline.features])
        rows = {
            each.name: row for row, each in enumerate(grid.features) if each.name not in exclude
        }
        return cls(baseline, fingerprint, grid, profile(grid, counts), rows)

    @property
    def score_row(self) -> int | None:
        names = [feature.name for feature in self.baseline.features]
        return None if self.baseline.score is None else names.index(self.baseline.score)

    @property
    def prediction_mean(self) -> float:
        if self.score_row is None:
            return math.nan
        return float(self.profile.mean[self.grid.numeric_rows == self.score_row][0])


@dataclass(frozen=True)
class Window:
    name: str
    span: Span | None  # None until the first event
    partial: bool
    profile: Profile
    bin_psi: Floats
    by_feature: Mapping[str, Floats]  # by metric; NaN where undefined
    overall: Mapping[str, float]


def measure(
    reference: Reference, name: str, counts: Counts, span: Span | None = None, partial: bool = False
) -> Window:
    window = profile(reference.grid, counts)
    by_feature = drift(reference.grid, window, reference.profile)
    score = reference.score_row
    overall = {
        "window_events": counts.events,
        "prediction_mean": math.nan if score is None else float(by_feature["mean"][score]),
        "prediction_shift": math.nan if score is None else float(by_feature["mean_shift"][score]),
    }
    bin_psi = psi_by_bin(window.bins, reference.profile.bins)
    return Window(name, span, partial, window, bin_psi, by_feature, overall)


@dataclass(frozen=True)
class Health:
    """How one model's consumer is doing. Totals are this process's own."""

    totals: Mapping[str, int] = field(default_factory=dict)  # by metric
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    lag_messages: int | None = None
    caught_up: bool = False
    problems: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Snapshot:
    model: str
    topic: str
    zone: tzinfo
    reference: Reference
    evaluated_ms: int
    last_event_ms: int | None
    windows: tuple[Window, ...]
    health: Health
