"""Turn a frozen baseline into the arrays that windows and cohorts are compared with."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from streamdrift.core.baseline.score_bands import ExpectedBadRate, ScoreBands
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.schema.baseline import FrozenBaseline
from streamdrift.core.stats.distribution import Distribution, distribution, drift
from streamdrift.core.values.arrays import Floats, Ints


@dataclass(frozen=True)
class CompiledBaseline:
    """A baseline with its layout and distribution. The rest is derived when it is first used."""

    baseline: FrozenBaseline
    fingerprint: str
    layout: HistogramLayout
    distribution: Distribution
    reported: Mapping[str, int]  # the row of each feature that is not excluded

    @classmethod
    def of(cls, baseline: FrozenBaseline, fingerprint: str, exclude: Collection[str] = ()) -> Self:
        layout = HistogramLayout(baseline.features)
        counts = layout.from_cell_counts([feature.rows for feature in baseline.features])
        weight = (baseline.loans or baseline.rows) / baseline.rows
        rows = {f.name: row for row, f in enumerate(layout.features) if f.name not in exclude}
        weighted = replace(distribution(layout, counts), weight=weight)
        return cls(baseline, fingerprint, layout, weighted, rows)

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of every feature, reported or not."""
        return {feature.name: row for row, feature in enumerate(self.layout.features)}

    @cached_property
    def score_row(self) -> int | None:
        return None if self.baseline.score is None else self.rows[self.baseline.score]

    @cached_property
    def score_bands(self) -> ScoreBands | None:
        return None if self.score_row is None else ScoreBands.of(self.layout, self.score_row)

    @cached_property
    def labelled(self) -> tuple[Summary, Summary] | None:
        """The counts of the good rows and of the bad ones."""
        if self.baseline.label is None:
            return None
        good = [each.good for each in self.baseline.features if each.good]
        bad = [each.bad for each in self.baseline.features if each.bad]
        return self.layout.from_cell_counts(good), self.layout.from_cell_counts(bad)

    @cached_property
    def expectation(self) -> ExpectedBadRate | None:
        if self.score_bands is None or self.labelled is None:
            return None
        good, bad = (side.cells[self.score_row] for side in self.labelled)
        return ExpectedBadRate.of(self.score_bands, self.baseline.higher_is, good, bad)

    @cached_property
    def banded_bins(self) -> Ints | None:
        """The labelled rows, of shape (features, score bands, bins), if the baseline has them."""
        tables = [feature.by_band for feature in self.baseline.features]
        if not all(tables):
            return None
        bins = self.distribution.bins.shape[1]
        return np.array([np.pad(each, ((0, 0), (0, bins - len(each[0])))) for each in tables])

    @cached_property
    def statistics(self) -> dict[str, Floats]:
        """The baseline's own mean, missing share and the like, by metric."""
        return drift(self.layout, self.distribution, self.distribution)

    @property
    def prediction_mean(self) -> float:
        if self.score_row is None:
            return math.nan
        return float(self.statistics["mean"][self.score_row])

    @cached_property
    def expected_cells(self) -> Ints:
        """The baseline's cells as a new sample of the same portfolio would fill them.

        A long tail of categories always brings new names, about as often as the baseline has a
        name only once (Good and Turing). Tests allow for that; reported figures do not.
        The shape is (features, cells).
        """
        cells, layout = self.distribution.summary.cells.copy(), self.layout
        singletons = np.array([each.singletons for each in layout.categorical], dtype=np.int64)
        other = (layout.categorical_rows, layout.unseen_cell - 1)
        cells[other] -= np.minimum(cells[other], singletons)
        cells[layout.categorical_rows, layout.unseen_cell] = singletons
        return cells

    @cached_property
    def expected_bins(self) -> Ints:
        return self.layout.bins(self.expected_cells)

    @cached_property
    def expected_faults(self) -> Ints:
        return self.layout.faults(self.expected_cells)
