"""The looks at which a scan or a share rule could change an alert, found for many looks at once.

The screen may flag a look at which nothing happens, but never misses one at which something does.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamdrift.core.alerts.evidence import (
    HOLDING_LEVEL,
    SHARES,
    share_cells,
    share_sides,
    share_test,
)
from streamdrift.core.alerts.tiers import Judge, ScopeState
from streamdrift.core.drift import scans
from streamdrift.core.drift.scans import SCANS, BinnedPane
from streamdrift.core.replay.history import EventHistory
from streamdrift.core.stats.significance import HOLDING_ALPHA, MIN_FAULTS, GTest
from streamdrift.core.values.arrays import Floats, Ints, Mask
from streamdrift.core.values.loans import NO_ID, DistinctLoans

SCREENED = (*SCANS, *SHARES)

_Array = NDArray[Any]
_SKETCH_MARGIN = 0.9  # a count of distinct loans is an estimate, and may be this much too low


class ReplayPrefilter:
    """A run of looks, each at the end of a pane. The panes before it fill its first windows."""

    def __init__(
        self,
        history: EventHistory,
        judge: Judge,
        window: tuple[str, int, int],
        panes: Ints,
        bounds: Ints,
        earlier: int,
    ) -> None:
        """`window` is its name, length and number of panes. `bounds` are the panes' events."""
        name, length_ms, self._reach = window
        self._judge, self._reference, self._alpha = judge, judge.reference, judge.alpha(length_ms)
        self._limits = {
            m: e for m, e in judge.rulebook.limits.get(name, {}).items() if m in SCREENED
        }
        self._panes, self._bounds, self._earlier = panes, bounds - bounds[0], earlier
        layout = history.layout
        marked = {
            metric: share_cells(layout, metric) for metric in self._limits if metric in SHARES
        }
        marked["recent_fault"] = layout.faults.bin_of_cell == 1
        bins, marks, self._loans = history.binned(bounds, list(marked.values()))
        self._bins = _running(bins)
        self._marks = dict(zip(marked, map(_running, marks), strict=True))

        lengths = np.array(scans.lengths(self._reach))[:, None]
        self._starts = panes.searchsorted(panes[earlier:] - lengths, "right")  # stretch x look
        self._events = self._over(self._bounds)
        self._known: dict[tuple[str, int], Mask] = {}

    def binned_pane(self, at: int) -> BinnedPane:
        """Of a pane, counted from the first of the earlier ones."""
        start, stop = self._bounds[at : at + 2].tolist()
        faults = np.diff(self._marks["recent_fault"][at : at + 2], axis=0)[0].astype(np.int64)
        bins = (self._bins[at + 1] - self._bins[at]).astype(np.int64)
        sides = np.stack([stop - start - faults, faults], axis=-1)
        return BinnedPane(
            int(self._panes[at]),
            stop - start,
            bins,
            sides,
            DistinctLoans.of(self._loans[start:stop]),
        )

    def flagged(self, memory: ScopeState) -> Mask:
        """By look, whether a rule might be newly met, or one of these episodes might not hold."""
        flags = np.zeros(self._starts.shape[1], dtype=bool)
        opened = {metric: self._judge.opened(memory, metric) for metric in self._limits}
        for metric, row, met in self._met:
            flags |= met[~opened[metric][:, row]].any(axis=0)
        for metric, mask in opened.items():
            for tier, row in np.argwhere(mask).tolist():
                if (metric, row) not in self._known:
                    self._known[metric, row] = self._holds(metric, row)
                flags |= ~self._known[metric, row][tier]
        return flags

    def _over(self, running: _Array, stretches: int | slice = slice(None)) -> _Array:
        totals: _Array = running[self._earlier + 1 :] - running[self._starts[stretches]]
        return totals

    @cached_property
    def _met(self) -> list[tuple[str, int, Mask]]:
        """For the features that might meet a rule: by tier and look, whether they do."""
        found = []
        for metric, limits in self._limits.items():
            for row in self._candidates(metric):
                size, _ = self._sizes(metric, row, np.ones(1), self._alpha)
                if (met := size > limits.thresholds[:, row, None]).any():
                    found.append((metric, row, met))
        return found

    def _holds(self, metric: str, row: int) -> Mask:
        _, lingering = self._sizes(metric, row, self._least_weights, HOLDING_ALPHA)
        holds: Mask = lingering > HOLDING_LEVEL * self._limits[metric].thresholds[:, row, None]
        return holds

    def _sizes(self, metric: str, row: int, weights: Floats, alpha: float) -> tuple[Floats, Floats]:
        """By look, the value where it can raise an alert, and where it can hold one; else 0."""
        reference, rows = self._reference, np.array([row])
        weights = np.broadcast_to(weights, self._events.shape)[:, :, None, None]
        if metric == "recent_psi":
            counts = self._over(self._bins[:, rows]).astype(np.int64)
        else:
            marked = self._over(self._marks[metric][:, rows])
            counts = np.stack([self._events[:, :, None] - marked, marked], axis=-1)
        if metric in SCANS:
            found = scans.largest(reference, metric, counts, weights, self._reach, rows)
            return found.value[:, 0], found.lingering[:, 0]
        usual = share_sides(reference, reference.expected_cells, metric)[rows]
        size = counts[-1, :, 0, 1] / self._events[-1]
        if metric == "missing_shift":
            size = np.abs(size - usual[0, 1] / usual.sum())
        if self._limits[metric].significant[row]:
            size *= share_test(reference, metric, counts[-1], weights[-1], usual)(alpha)[:, 0]
        return size * (1 + 1e-9), size * (1 - 1e-9)

    def _candidates(self, metric: str) -> Iterator[int]:
        """The features that pass a far quicker and laxer test."""
        limits, reference = self._limits[metric], self._reference
        ruled = np.isfinite(limits.thresholds).any(axis=0)
        if metric == "recent_psi":
            possible = self._might_have_moved()
        else:
            scanned = metric in SCANS
            usual = (
                reference.expected_faults
                if scanned
                else share_sides(reference, reference.expected_cells, metric)
            )
            expected = self._bounds[:, None] * (usual[:, 1] / usual.sum(axis=1))
            surplus = self._marks[metric] - expected
            possible = np.ptp(surplus, axis=0) >= MIN_FAULTS - 1e-6
            if possible.any():
                rows, stretches = np.flatnonzero(possible), slice(None if scanned else -1, None)
                most = np.abs(self._over(surplus[:, rows], stretches)).max(axis=(0, 1))
                possible[rows] = most >= MIN_FAULTS - 1e-6
            possible |= ~limits.significant & (not scanned)
        yield from np.flatnonzero(possible & ruled).tolist()

    def _might_have_moved(self) -> Mask:
        """G is at most what it would be if the baseline's shares were exact.

        That is twice the events' surprise, the sum of -ln p, less their entropy. The surprise adds
        up along the panes, and by itself rules out the short stretches.
        """
        reference = self._reference
        usual = reference.expected_bins * reference.distribution.weight
        size = usual.sum(axis=-1)
        degrees = np.maximum((usual > 0).sum(axis=-1), 2) - 1
        surprise = np.einsum(
            "pfb,fb->pf", self._bins, -np.log(np.maximum(usual / size[:, None], 1e-20))
        )
        alpha, possible = scans.alpha(reference, self._reach), np.zeros(size.size, dtype=bool)
        for stretch, events in enumerate(self._events[:, :, None]):
            test = partial(GTest, degrees=degrees, size=events * size / (events + size))
            bound = self._over(surprise, stretch)
            if (_passes(test(2 * bound), alpha) & ~possible).any():
                counts = self._over(self._bins, stretch).astype(np.float32)
                shares = np.maximum(counts, 1e-9) / events[:, :, None].astype(np.float32)
                bound += np.einsum("pfb,pfb->pf", counts, np.log(shares, out=shares))
                bound += 1e-5 * events  # room for float32's rounding
                possible |= _passes(test(2 * bound), alpha)
        return possible

    @cached_property
    def _least_weights(self) -> Floats:
        """By stretch and look, no more than the share of distinct loans."""
        if (self._loans == NO_ID).all():
            return np.ones(1)
        order = np.argsort(self._loans, kind="stable")
        loans, panes = self._loans[order], np.repeat(self._panes, np.diff(self._bounds))[order]
        again = (loans[1:] == loans[:-1]) & (loans[1:] != NO_ID) & (np.diff(panes) < self._reach)
        repeats = self._over(np.sort(order[1:][again]).searchsorted(self._bounds))
        return np.asarray(_SKETCH_MARGIN * np.maximum(self._events - repeats, 1) / self._events)


def _passes(test: GTest, alpha: float) -> Mask:
    return np.asarray(test.rejects(alpha, scans.TOLERATED_PSI).any(axis=0))


def _running(counts: Ints) -> _Array:
    """Totals before each pane, and after the last."""
    totals = np.zeros((len(counts) + 1, *counts.shape[1:]), np.int32)
    np.cumsum(counts, axis=0, out=totals[1:])
    return totals
