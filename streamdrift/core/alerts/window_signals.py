"""Turn a measured window or period into signals for the state machine."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from streamdrift.core.alerts.evidence import evaluate_rule, fault_shares, while_faulty
from streamdrift.core.alerts.rules import Rulebook
from streamdrift.core.alerts.state import ActiveAlert, Signal
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.scans import onset
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.schema.metrics import METRICS, MetricSpec
from streamdrift.core.values.arrays import Mask

# The share of a feature's PSI that broken values must account for to make its alert a fault. A
# change of kind is a new page, so it takes less to stay a fault than to become one.
SHARE_TO_BECOME_FAULT = 0.5
SHARE_TO_STAY_FAULT = 0.25


def window_signals(
    reference: CompiledBaseline,
    rulebook: Rulebook,
    window: MeasuredWindow,
    alpha: float,
    active: Sequence[ActiveAlert] = (),
    shortest: Callable[[], MeasuredWindow] | None = None,
) -> list[Signal]:
    """Return a signal for each rule that the window meets, and for each active alert.

    `shortest` gives the model's shortest window, which tells whether a fault still lasts.
    """
    signals = []
    for metric, limits in rulebook.limits_for(window.scope).items():
        spec, own = METRICS[metric], [alert for alert in active if alert.metric == metric]
        evidence = evaluate_rule(reference, window, spec, limits, alpha)
        faulty = _faulty_features(reference, window, spec, own)
        if faulty.any() and shortest and (latest := shortest()) is not window:
            evidence = while_faulty(evidence, faulty, reference, latest)

        is_active = active_mask(reference, rulebook, own) & ~np.isnan(limits.thresholds)
        for tier, row in np.argwhere(evidence.fire | is_active).tolist():
            signal = Signal(
                feature=reference.layout.features[row].name,
                row=row,
                metric=metric,
                kind="data_fault" if faulty[row] else spec.kind,
                tier=rulebook.tiers[tier],
                level=tier + 1,
                threshold=float(limits.thresholds[tier, row]),
                for_ms=int(limits.for_ms[row]),
                value=float(evidence.values[row]),
                fire=bool(evidence.fire[tier, row]),
                keep=bool(evidence.keep[tier, row]),
                resolve=bool(evidence.resolve[tier, row]),
                began_ms=None if is_active[tier, row] else _began_ms(reference, window, spec, row),
            )
            signals.append(signal)
    return signals


def active_mask(
    reference: CompiledBaseline, rulebook: Rulebook, active: Iterable[ActiveAlert]
) -> Mask:
    """Mark these alerts in an array of (tiers, features)."""
    mask = np.zeros((len(rulebook.tiers), len(reference.rows)), dtype=bool)
    for alert in active:
        if alert.tier in rulebook.tiers:
            mask[rulebook.tiers.index(alert.tier), reference.rows[alert.feature]] = True
    return mask


def _faulty_features(
    reference: CompiledBaseline,
    window: MeasuredWindow,
    spec: MetricSpec,
    active: Iterable[ActiveAlert],
) -> Mask:
    """Mark the features whose value of the metric comes mostly from broken values."""
    if not spec.may_be_fault:
        return np.zeros(len(reference.rows), dtype=bool)
    needed = np.full(len(reference.rows), SHARE_TO_BECOME_FAULT)
    for alert in active:
        if alert.kind == "data_fault":
            needed[reference.rows[alert.feature]] = SHARE_TO_STAY_FAULT
    return fault_shares(reference, window) > needed


def _began_ms(
    reference: CompiledBaseline, window: MeasuredWindow, spec: MetricSpec, row: int
) -> int | None:
    """Return when the break that a scan has found began."""
    if not (spec.scan_of and window.timeline):
        return None
    pane = onset(reference, window.timeline.binned_panes, spec, row)
    return window.timeline.span.start_of(pane)
