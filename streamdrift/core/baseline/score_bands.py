"""Group the score's cells into bands, and find the bad rate that the baseline had in each."""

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

NEIGHBOUR_ROWS = 50  # an empty cell takes the bad rate of so many baseline rows around it


@dataclass(frozen=True)
class ScoreBands:
    """Maps the score's cells to bands. Special, invalid and missing scores share one last band."""

    ordinary: Ints  # the positions of the ordinary cells, lowest score first
    band_of_cell: Ints  # (cells,)
    labels: list[str]  # of the bands, without that last one
    is_probability: bool

    @classmethod
    def of(cls, layout: HistogramLayout, row: int) -> Self:
        at = int(layout.numeric_rows.searchsorted(row))
        score = layout.numeric[at]
        bands = score.bands or score.binning
        labels = bin_labels(bands)
        member = np.where(layout.ranged, layout.upper, layout.anchor)[at]
        band_of_cell = np.where(layout.ordinary[at], bin_index(bands, member), len(labels))
        is_probability = score.minimum >= 0 and score.maximum <= 1
        return cls(np.flatnonzero(layout.ordinary[at]), band_of_cell, labels, is_probability)

    def ranked(self, cells: Ints | Floats, higher_is: Direction | None) -> Floats:
        """Select the ordinary cells from the last axis, in order of rising risk."""
        order = self.ordinary[::-1] if higher_is == "good" else self.ordinary
        return cells[..., order].astype(np.float64)

    def by_band(self, cells: Ints | Floats) -> Floats:
        """Add an array of shape (..., cells) up into one of shape (..., bands)."""
        totals: Floats = cells @ np.eye(len(self.labels) + 1)[self.band_of_cell]
        return totals


@dataclass(frozen=True)
class ExpectedBadRate:
    """Predicts the outcomes of any mix of scores, if each score still has its baseline bad rate.

    The arrays have shape (cells,).
    """

    score_bands: ScoreBands
    higher_is: Direction | None
    rows: Ints  # the baseline's labelled rows
    rates: Floats
    variances: Floats  # of one outcome, from the band's rate: a thin cell's own may be 0 or 1

    @classmethod
    def of(
        cls, score_bands: ScoreBands, higher_is: Direction | None, good: Ints, bad: Ints
    ) -> Self:
        rows = good + bad
        nearby_rates = np.full(rows.size, bad.sum() / rows.sum())
        rows_below = np.append(0, rows[score_bands.ordinary].cumsum())
        bad_below = np.append(0, bad[score_bands.ordinary].cumsum())
        if rows_below[-1]:
            span = min(NEIGHBOUR_ROWS, rows_below[-1])
            start = np.clip(rows_below[1:] - span / 2, 0, rows_below[-1] - span)
            before, after = np.interp([start, start + span], rows_below, bad_below)
            nearby_rates[score_bands.ordinary] = (after - before) / span
        rates = np.where(rows > 0, bad / np.maximum(rows, 1), nearby_rates)
        by_band = band_rates(score_bands.by_band(bad), score_bands.by_band(rows))
        smooth = by_band[score_bands.band_of_cell]
        return cls(score_bands, higher_is, rows, rates, smooth * (1 - smooth))

    def split(self, cells: Ints | Floats) -> Floats:
        """Split each cell into its expected good and bad parts, of shape (2, cells)."""
        return np.array([cells * (1 - self.rates), cells * self.rates])

    def expect(self, cells: Ints) -> tuple[float, float]:
        """Return the bad rate and the AUC to expect of these counts of scores."""
        if not cells[self.score_bands.ordinary].any():
            return math.nan, math.nan
        parts = self.split(cells)
        good, bad = self.score_bands.ranked(parts, self.higher_is)
        return float(parts[1].sum() / cells.sum()), auc(good, bad)


def band_rates(bad: Floats, rows: Floats) -> Floats:
    """Return bad rates with half a bad and half a good loan added, so that none is 0 or 1."""
    return (bad + 0.5) / (rows + 1)


def rows_by_band(score: Feature, values: Floats, rows: Ints) -> list[Ints]:
    """Split the row numbers in `rows` by the band of their score in `values`."""
    layout = HistogramLayout([score])
    score_bands, scores = ScoreBands.of(layout, 0), values[np.newaxis, rows]
    cells = layout.cells_of(EventBatch.anonymous(scores, np.empty((0, rows.size), np.int64)))
    bands = score_bands.band_of_cell.astype(np.uint8)[cells[0]]
    return [rows[bands == band] for band in range(len(score_bands.labels) + 1)]
