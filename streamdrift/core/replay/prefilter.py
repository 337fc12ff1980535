"""Find, for many evaluations at once, those at which a scan or a share could change an alert.

Evaluating a sparse history pane by pane is tens of times slower. The prefilter may mark an
evaluation at which nothing happens, but it never misses one at which something does. It restates
the rules of `scans` and `evidence` as bounds, so a change there must be followed here;
`test_the_evaluations_that_are_skipped_change_nothing` checks that.

A stretch is the last 1, 2, 4 or more panes before an evaluation. The last stretch is the window.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamdrift.core.alerts.evidence import share_cells, share_sides, share_test
from streamdrift.core.alerts.rules import LimitsByMetric
from streamdrift.core.alerts.state import KEEP_LEVEL, ScopeState
from streamdrift.core.alerts.window_signals import active_mask
from streamdrift.core.drift import scans
from streamdrift.core.drift.scans import BinnedPane
from streamdrift.core.evaluation.model import Model
from streamdrift.core.replay.history import EventHistory
from streamdrift.core.schema.metrics import METRICS, Direction, MetricSpec
from streamdrift.core.stats.significance import KEEP_ALPHA, MIN_FAULTS, GTest
from streamdrift.core.values.arrays import Floats, Ints, Mask
from streamdrift.core.values.loans import NO_ID, DistinctLoans

_Array = NDArray[Any]

# Each margin errs towards marking an evaluation.
_SKETCH_MARGIN = 0.9  # a count of distinct loans is an estimate, and may be this much too low
_SHARE_ROUNDING = 1e-9
_MIN_SURPLUS = MIN_FAULTS - 1e-6
_FLOAT32_ROUNDING = 1e-5  # for each event, in a sum of logarithms


def is_prefiltered(spec: MetricSpec) -> bool:
    return bool(spec.scan_of or spec.share_of)


@dataclass(frozen=True)
class PaneBlock:
    """A run of the panes that have events. The window is evaluated at the end of each."""

    indices: Ints  # (panes,)
    bounds: Ints  # (panes + 1,): the positions of their events in the history
    lead_in: int  # so many come first only to fill the first windows, and are not evaluated
    window_panes: int


class ReplayPrefilter:
    """Tells which of a run of evaluations could change an alert, without making them."""

    def __init__(
        self,
        model: Model,
        history: EventHistory,
        limits: LimitsByMetric,
        alpha: float,
        block: PaneBlock,
    ) -> None:
        self._reference, self._rulebook = model.reference, model.rulebook
        self._limits = {
            name: each for name, each in limits.items() if is_prefiltered(METRICS[name])
        }
        self._alpha, self._block, self._bounds = alpha, block, block.bounds - block.bounds[0]

        shares = [name for name in self._limits if METRICS[name].share_of]
        cells = [share_cells(history.layout, METRICS[name]) for name in shares]
        cells.append(history.layout.faults.bin_of_cell == 1)
        bins, (*counted, faults), self._loans = history.binned(block.bounds, cells)
        # Running totals before each pane: (panes + 1, features), and by bin for the first.
        self._bins, self._faults = _running(bins), _running(faults)
        self._shares = dict(zip(shares, map(_running, counted), strict=True))

        # Both are (stretches, evaluations).
        lengths = np.array(scans.stretch_lengths(block.window_panes))[:, None]
        self._starts = block.indices.searchsorted(block.indices[block.lead_in :] - lengths, "right")
        self._events = self._by_stretch(self._bounds)
        self._kept: dict[tuple[str, int], Mask] = {}

    def may_change(self, state: ScopeState) -> Mask:
        """Mark the evaluations at which a rule may newly fire, or an alert may not be kept."""
        marked = np.zeros(self._starts.shape[1], dtype=bool)
        for metric in self._limits:
            own = (alert for alert in state.active if alert.metric == metric)
            active = active_mask(self._reference, self._rulebook, own)
            for row, fires in self._may_fire[metric].items():
                marked |= fires[~active[:, row]].any(axis=0)
            for tier, row in np.argwhere(active).tolist():
                marked |= ~self._is_surely_kept(metric, row)[tier]
        return marked

    def binned_pane(self, evaluation: int) -> BinnedPane:
        """Return the pane that ends at an evaluation, from the totals that are at hand anyway."""
        at = evaluation + self._block.lead_in
        start, stop = self._bounds[at : at + 2].tolist()
        bins = (self._bins[at + 1] - self._bins[at]).astype(np.int64)
        faults = (self._faults[at + 1] - self._faults[at]).astype(np.int64)
        sides = np.stack([stop - start - faults, faults], axis=-1)
        loans = DistinctLoans.of(self._loans[start:stop])
        return BinnedPane(int(self._block.indices[at]), stop - start, bins, sides, loans)

    def _by_stretch(self, running: _Array, stretches: int | slice = slice(None)) -> _Array:
        """Turn running totals into totals by stretch and evaluation."""
        totals: _Array = running[self._block.lead_in + 1 :] - running[self._starts[stretches]]
        return totals

    def _counted_by(self, spec: MetricSpec) -> tuple[_Array, Ints]:
        """Return the running count of a share's or a fault's events, and the baseline's sides."""
        reference = self._reference
        if spec.scan_of:
            return self._faults, reference.expected_faults
        return self._shares[spec.name], share_sides(
            reference.layout, reference.expected_cells, spec
        )

    @cached_property
    def _may_fire(self) -> dict[str, dict[int, Mask]]:
        """By metric and feature's row, where a rule may fire, as (tiers, evaluations)."""
        found: dict[str, dict[int, Mask]] = {metric: {} for metric in self._limits}
        for metric, limits in self._limits.items():
            has_rule = np.isfinite(limits.thresholds).any(axis=0)
            for row in np.flatnonzero(self._candidates(METRICS[metric]) & has_rule).tolist():
                value, _ = self._values(METRICS[metric], row, np.ones(1), self._alpha)
                if (fires := value > limits.thresholds[:, row, None]).any():
                    found[metric][row] = fires
        return found

    def _is_surely_kept(self, metric: str, row: int) -> Mask:
        """Mark where a firing alert is certain to be kept, as (tiers, evaluations)."""
        if (metric, row) not in self._kept:
            _, value = self._values(METRICS[metric], row, self._least_weights, KEEP_ALPHA)
            thresholds = self._limits[metric].thresholds[:, row, None]
            self._kept[metric, row] = value > KEEP_LEVEL * thresholds
        return self._kept[metric, row]

    def _values(
        self, spec: MetricSpec, row: int, weights: Floats, alpha: float
    ) -> tuple[Floats, Floats]:
        """Return a feature's value for firing and for keeping, by evaluation; 0 for noise."""
        reference, rows = self._reference, np.array([row])
        weights = np.broadcast_to(weights, self._events.shape)[:, :, None, None]
        if spec.scan_of == "bins":
            counts = self._by_stretch(self._bins[:, rows]).astype(np.int64)
        else:
            running, usual = self._counted_by(spec)
            counted = self._by_stretch(running[:, rows])
            counts = np.stack([self._events[:, :, None] - counted, counted], axis=-1)
        if spec.scan_of:
            found = scans.largest(reference, spec, counts, weights, self._block.window_panes, rows)
            return found.value[:, 0], found.lingering[:, 0]

        share = counts[-1, :, 0, 1] / self._events[-1]
        if spec.direction is Direction.EITHER:
            share = np.abs(share - usual[row, 1] / usual[row].sum())
        if self._limits[spec.name].significant[row]:
            share *= share_test(reference, spec, counts[-1], weights[-1], usual[rows])(alpha)[:, 0]
        return share * (1 + _SHARE_ROUNDING), share * (1 - _SHARE_ROUNDING)

    def _candidates(self, spec: MetricSpec) -> Mask:
        """Mark the features that pass a far quicker and laxer test somewhere in the block."""
        if spec.scan_of == "bins":
            return self._may_have_moved()
        running, usual = self._counted_by(spec)
        surplus = running - self._bounds[:, None] * (usual[:, 1] / usual.sum(axis=1))
        possible: Mask = np.ptp(surplus, axis=0) >= _MIN_SURPLUS
        if (rows := np.flatnonzero(possible)).size:
            stretches = slice(None) if spec.scan_of else slice(-1, None)
            largest = np.abs(self._by_stretch(surplus[:, rows], stretches)).max(axis=(0, 1))
            possible[rows] = largest >= _MIN_SURPLUS
        return possible if spec.scan_of else possible | ~self._limits[spec.name].significant

    def _may_have_moved(self) -> Mask:
        """Mark the features whose bins may pass the G test in some stretch.

        G is at most what it would be if the baseline's shares p were exact. That is twice the
        events' surprise, the sum of -ln p, less their entropy. The surprise adds up along the
        panes, and by itself rules out the short stretches.
        """
        usual = self._reference.expected_bins * self._reference.distribution.weight
        size = usual.sum(axis=-1)
        degrees = np.maximum((usual > 0).sum(axis=-1), 2) - 1
        surprise_of_bin = -np.log(np.maximum(usual / size[:, None], 1e-20))
        surprise = np.einsum("pfb,fb->pf", self._bins, surprise_of_bin)
        alpha = scans.scan_alpha(self._reference, self._block.window_panes)
        possible = np.zeros(size.size, dtype=bool)
        for stretch, events in enumerate(self._events[:, :, None]):
            test = partial(GTest, degrees=degrees, size=events * size / (events + size))
            bound = self._by_stretch(surprise, stretch)
            if (_ever_rejects(test(2 * bound), alpha) & ~possible).any():
                counts = self._by_stretch(self._bins, stretch).astype(np.float32)
                shares = np.maximum(counts, 1e-9) / events[:, :, None].astype(np.float32)
                bound += np.einsum("pfb,pfb->pf", counts, np.log(shares, out=shares))
                bound += _FLOAT32_ROUNDING * events
                possible |= _ever_rejects(test(2 * bound), alpha)
        return possible

    @cached_property
    def _least_weights(self) -> Floats:
        """A lower bound on the share of distinct loans, as (stretches, evaluations)."""
        if (self._loans == NO_ID).all():
            return np.ones(1)
        order = np.argsort(self._loans, kind="stable")
        loans = self._loans[order]
        panes = np.repeat(self._block.indices, np.diff(self._bounds))[order]
        same_loan = (loans[1:] == loans[:-1]) & (loans[1:] != NO_ID)
        is_repeat = same_loan & (np.diff(panes) < self._block.window_panes)
        repeats = self._by_stretch(np.sort(order[1:][is_repeat]).searchsorted(self._bounds))
        return np.asarray(_SKETCH_MARGIN * np.maximum(self._events - repeats, 1) / self._events)


def _ever_rejects(test: GTest, alpha: float) -> Mask:
    return np.asarray(test.rejects(alpha, scans.TOLERATED_PSI).any(axis=0))


def _running(counts: Ints) -> _Array:
    """Return the totals before each pane, and after the last."""
    totals = np.zeros((len(counts) + 1, *counts.shape[1:]), np.int32)
    np.cumsum(counts, axis=0, out=totals[1:])
    return totals
