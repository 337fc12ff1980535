"""Turn a measured cohort into signals for the state machine."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from streamdrift.core.alerts.drift_tests import MIN_SHIFT, DriftTest, drift_tests
from streamdrift.core.alerts.rules import Rulebook
from streamdrift.core.alerts.state import KEEP_LEVEL, RESOLVE_LEVEL, Signal
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.schema.metrics import METRICS
from streamdrift.core.stats.significance import FALSE_ALARMS, KEEP_ALPHA


class _Result(NamedTuple):
    """One test that can meet a rule."""

    size: float
    pvalue: float
    alpha: float


def cohort_signals(
    reference: CompiledBaseline, rulebook: Rulebook, cohort: Cohort | None
) -> list[Signal]:
    """Return a signal for each tier of each rule on outcomes. They need no cohort."""
    row, signals = reference.score_row or 0, []
    tests = drift_tests(cohort) if cohort else []
    for metric, limits in rulebook.cohort_limits.items():
        spec = METRICS[metric]
        for level, threshold in enumerate(limits.thresholds[:, row].tolist(), start=1):
            if math.isnan(threshold):
                continue
            signal = Signal(
                feature=str(reference.baseline.score),
                row=row,
                metric=metric,
                kind=spec.kind,
                tier=rulebook.tiers[level - 1],
                level=level,
                threshold=threshold,
                for_ms=int(limits.for_ms[row]),
            )
            if not spec.kind_ranks:
                signals.append(_on_figure(signal, cohort, bool(limits.significant[row])))
            for kind, rank in spec.kind_ranks.items():
                if rank >= threshold:  # a tier is reached by the kind that it names, or a worse one
                    of_kind = replace(signal, kind=kind, threshold=MIN_SHIFT)
                    signals.append(_on_drift_tests(of_kind, [t for t in tests if t.kind == kind]))
    return signals


def _on_figure(signal: Signal, cohort: Cohort | None, significant: bool) -> Signal:
    if cohort is None or (significant and signal.metric not in cohort.effects):
        return signal
    value = cohort.overall[signal.metric]
    pvalue = cohort.effects[signal.metric].pvalue if significant else 0.0
    return _judged(signal, value, [_Result(value, pvalue, FALSE_ALARMS / cohort.evaluations)])


def _on_drift_tests(signal: Signal, tests: Sequence[DriftTest]) -> Signal:
    if not tests:
        return signal
    worst = max(tests, key=lambda each: (each.found, abs(each.size)))
    return _judged(signal, worst.size, [_Result(abs(t.size), t.pvalue, t.alpha) for t in tests])


def _judged(signal: Signal, value: float, results: Sequence[_Result]) -> Signal:
    limit = signal.threshold
    return replace(
        signal,
        value=value,
        fire=any(each.size > limit and each.pvalue < each.alpha for each in results),
        keep=any(each.size > KEEP_LEVEL * limit and each.pvalue < KEEP_ALPHA for each in results),
        resolve=all(each.size <= RESOLVE_LEVEL * limit for each in results),
    )
