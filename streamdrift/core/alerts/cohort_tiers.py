"""Raising, holding and clearing the alerts of a cohort.

Its `ScopeState` is kept under the window name COHORT. The cohort is None until a day has matured.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from streamdrift.core.alerts.evidence import CLEARING_LEVEL, HOLDING_LEVEL
from streamdrift.core.alerts.findings import SMALLEST_SHIFT, DriftTest, drift_tests
from streamdrift.core.alerts.rules import COHORT, FINDINGS, KIND_OF, Rulebook
from streamdrift.core.alerts.tiers import ActiveAlert, Alert, ScopeState, worst_first
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.stats.significance import FALSE_ALARMS, HOLDING_ALPHA


@dataclass(frozen=True)
class _Test:
    """One tier of one rule, and how the cohort stands to it. NaN means that nobody can tell."""

    metric: str
    kind: str
    tier: str
    threshold: float
    for_ms: int
    value: float = math.nan
    met: bool = False
    holds: bool = False
    gone: bool = False

    def judged(self, value: float, signs: list[tuple[float, float, float]]) -> "_Test":
        """Given the size, the p-value and the alpha of each sign that can meet the rule."""
        limit = self.threshold
        return replace(
            self,
            value=value,
            met=any(size > limit and p < alpha for size, p, alpha in signs),
            holds=any(size > HOLDING_LEVEL * limit and p < HOLDING_ALPHA for size, p, _ in signs),
            gone=all(size <= CLEARING_LEVEL * limit for size, _, _ in signs),
        )


def _tests(
    reference: CompiledBaseline, rulebook: Rulebook, cohort: Cohort | None
) -> Iterator[_Test]:
    row = reference.score_row
    findings = drift_tests(cohort) if cohort else []
    for metric, limits in rulebook.limits.get(COHORT, {}).items():
        for_ms = int(limits.for_ms[row])
        for tier, threshold in zip(rulebook.tiers, limits.thresholds[:, row].tolist(), strict=True):
            if metric == "diagnosis":
                for kind in (kind for kind, rank in FINDINGS.items() if rank >= threshold):
                    test = _Test(metric, kind, tier, SMALLEST_SHIFT, for_ms)
                    yield _on_findings(test, [each for each in findings if each.kind == kind])
            elif not math.isnan(threshold):
                test = _Test(metric, KIND_OF[metric], tier, threshold, for_ms)
                yield _on_figure(test, cohort, bool(limits.significant[row])) if cohort else test


def _on_findings(test: _Test, findings: list[DriftTest]) -> _Test:
    if not findings:
        return test
    worst = max(findings, key=lambda each: (each.found, abs(each.size)))
    return test.judged(worst.size, [(abs(f.size), f.pvalue, f.alpha) for f in findings])


def _on_figure(test: _Test, cohort: Cohort, significant: bool) -> _Test:
    value, effect = cohort.overall[test.metric], cohort.effects.get(test.metric)
    if significant and not effect:
        return test
    pvalue = effect.pvalue if significant and effect else 0.0
    return test.judged(value, [(value, pvalue, FALSE_ALARMS / cohort.looks)])


def decide(
    reference: CompiledBaseline,
    rulebook: Rulebook,
    cohort: Cohort | None,
    memory: ScopeState,
    now_ms: int,
) -> ScopeState:
    """Take one look. Calm is counted in matured time, so an outage of labels clears nothing."""
    end_ms = cohort.end_ms if cohort and cohort.end_ms is not None else memory.judged_ms
    length_ms = end_ms - cohort.start_ms if cohort and cohort.start_ms is not None else 0
    matured_ms = max(end_ms - memory.judged_ms, 0)
    known = {(each.metric, each.kind, each.tier): each for each in memory.episodes}
    episodes = []
    for test in _tests(reference, rulebook, cohort):
        new = _begin(reference, test, now_ms)
        episode = known.get((test.metric, test.kind, test.tier), new)
        if not episode.raised:
            if test.met:
                waited = now_ms - episode.since_ms >= test.for_ms
                episodes.append(replace(new, raised=True) if waited else episode)
        elif math.isnan(test.value):
            episodes.append(episode)
        elif test.holds:
            episodes.append(replace(episode, value=test.value, calm_ms=0))
        elif not test.gone and 2 * (calm_ms := episode.calm_ms + matured_ms) < length_ms:
            episodes.append(replace(episode, value=test.value, calm_ms=calm_ms))
    return ScopeState(tuple(episodes), judged_ms=end_ms)


def due(reference: CompiledBaseline, rulebook: Rulebook, memory: ScopeState) -> list[int]:
    """When each episode that is waiting will have waited long enough."""
    waits = {test.metric: test.for_ms for test in _tests(reference, rulebook, None)}
    return [each.since_ms + waits[each.metric] for each in memory.episodes if not each.raised]


def _begin(reference: CompiledBaseline, test: _Test, now_ms: int) -> ActiveAlert:
    score = str(reference.baseline.score)
    return ActiveAlert(score, test.metric, test.tier, test.kind, test.value, now_ms)


def alerts(
    reference: CompiledBaseline, rulebook: Rulebook, cohort: Cohort | None, memory: ScopeState
) -> tuple[Alert, ...]:
    """Each rule's highest raised tier, worst first. Their feature is the score."""
    raised = {(e.metric, e.kind, e.tier): e for e in memory.episodes if e.raised}
    highest = {
        (test.metric, test.kind): Alert(
            window=COHORT,
            feature=episode.feature,
            metric=test.metric,
            kind=test.kind,
            tier=test.tier,
            level=rulebook.tiers.index(test.tier) + 1,
            value=episode.value if math.isnan(test.value) else test.value,
            threshold=test.threshold,
            since_ms=episode.since_ms,
            began_ms=None,
        )
        for test in _tests(reference, rulebook, cohort)
        if (episode := raised.get((test.metric, test.kind, test.tier)))
    }
    return worst_first(highest.values())


def look(reference: CompiledBaseline, rulebook: Rulebook, cohort: Cohort) -> tuple[Alert, ...]:
    """The rules that the cohort meets, without waiting out any `for`."""
    met = (test for test in _tests(reference, rulebook, cohort) if test.met)
    episodes = (replace(_begin(reference, test, 0), raised=True) for test in met)
    return alerts(reference, rulebook, cohort, ScopeState(tuple(episodes)))
