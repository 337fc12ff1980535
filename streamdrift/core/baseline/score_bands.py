"""The score's cells and bands, and the bad rate that the baseline had in each."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from streamdrift.core.histogram.bins import bin_index, bin_labels
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.summary import EventBatch
from streamdrift.core.schema.baseline import Direction, Feature
from streamdrift.core.stats.ranking import auc
from streamdrift.core.values.arrays import Floats, Ints

NEIGHBOURS = 50  # baseline rows that lend their bad rate to a cell which had none


@dataclass(frozen=True)
class ScoreBands:
    """Scores that are special, invalid or missing have no rank, and share one last band."""

    ordinary: Ints  # cells, lowest score first
    band_of_cell: Ints
    labels: list[str]  # of the bands, without that last one
    is_probability: bool

    @classmethod
    def of(cls, layout: HistogramLayout, row: int) -> Self:
        at = int(layout.numeric_rows.searchsorted(row))
        score = layout.numeric[at]
        bands = score.bands or score.binning
        labels, member = bin_labels(bands), np.where(layout.ranged, layout.upper, layout.anchor)[at]
        band_of_cell = np.where(layout.ordinary[at], bin_index(bands, member), len(labels))
        is_probability = score.minimum >= 0 and score.maximum <= 1
        return cls(np.flatnonzero(layout.ordinary[at]), band_of_cell, labels, is_probability)

    def ranked(self, cells: Ints | Floats, higher_is: Direction | None) -> Floats:
        """The ordinary cells in order of rising risk."""
        return cells[..., self.ordinary[:: -1 if higher_is == "good" else 1]].astype(np.float64)

    def by_band(self, cells: Ints | Floats) -> Floats:
        totals: Floats = cells @ np.eye(len(self.labels) + 1)[self.band_of_cell]
        return totals


@dataclass(frozen=True)
class ExpectedBadRate:
    """What to expect of any mix of scores if each still means what it meant in the baseline."""

    score_bands: ScoreBands
    higher_is: Direction | None
    rows: Ints  # the baseline's labelled rows, by cell
    rates: Floats
    variances: Floats  # of one outcome, from the band's rate: a thin cell's own may be 0 or 1

    @classmethod
    def of(
        cls, score_bands: ScoreBands, higher_is: Direction | None, good: Ints, bad: Ints
    ) -> Self:
        rows = good + bad
        borrowed = np.full(rows.size, bad.sum() / rows.sum())
        if (running := np.append(0, rows[score_bands.ordinary].cumsum()))[-1]:
            reach = min(NEIGHBOURS, running[-1])
            start = np.clip(running[1:] - reach / 2, 0, running[-1] - reach)
            bads = np.interp(
                [start, start + reach], running, np.append(0, bad[score_bands.ordinary].cumsum())
            )
            borrowed[score_bands.ordinary] = (bads[1] - bads[0]) / reach
        rates = np.where(rows > 0, bad / np.maximum(rows, 1), borrowed)
        smooth = band_rates(score_bands.by_band(bad), score_bands.by_band(rows))[
            score_bands.band_of_cell
        ]
        return cls(score_bands, higher_is, rows, rates, smooth * (1 - smooth))

    def split(self, cells: Ints | Floats) -> Floats:
        """A row each for the good and the bad part to expect."""
        return np.array([cells * (1 - self.rates), cells * self.rates])

    def expect(self, cells: Ints) -> tuple[float, float]:
        """The bad rate and the AUC."""
        if not cells[self.score_bands.ordinary].any():
            return math.nan, math.nan
        parts = self.split(cells)
        return float(parts[1].sum() / cells.sum()), auc(
            *self.score_bands.ranked(parts, self.higher_is)
        )


def band_rates(bad: Floats, rows: Floats) -> Floats:
    """Half a bad and half a good loan more, so that no rate is 0 or 1."""
    return (bad + 0.5) / (rows + 1)


def rows_by_band(score: Feature, values: Floats, rows: Ints) -> list[Ints]:
    """Those of the baseline's rows whose score is in each band."""
    layout = HistogramLayout([score])
    score_bands, scores = ScoreBands.of(layout, 0), values[np.newaxis, rows]
    cells = layout.cells_of(EventBatch.anonymous(scores, np.empty((0, rows.size), np.int64)))
    bands = score_bands.band_of_cell.astype(np.uint8)[cells[0]]
    return [rows[bands == band] for band in range(len(score_bands.labels) + 1)]
