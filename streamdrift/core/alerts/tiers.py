"""Raising, holding and clearing alerts. Time is the stream's own, so history can be replayed."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamdrift.core.alerts.evidence import (
    MIN_TO_CLEAR,
    SHARES,
    Evidence,
    fault_shares,
    values_of,
    weigh,
    while_faulty,
)
from streamdrift.core.alerts.rules import KIND_OF, MILD_TIER, Rulebook, RuleLimits
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.scans import SCANS, onset
from streamdrift.core.drift.window import Timeline, Window
from streamdrift.core.stats.significance import alpha
from streamdrift.core.values.arrays import Mask

Place = tuple[int, int]  # a tier, and a feature's row

_NEAR_LEVEL = 0.7  # of the threshold
_NEAR_ALPHA = 5000  # times the test's own


@dataclass(frozen=True)
class ActiveAlert:
    """One tier of one rule, from when it was first met. This is a stored format."""

    feature: str
    metric: str
    tier: str
    kind: str
    value: float
    since_ms: int  # when it was first met or, once raised, when that was
    raised: bool = False  # False while it waits out the rule's `for`
    began_ms: int | None = None  # when the break began, for the scans
    calm_ms: int = 0  # time with data, and without cause to hold


@dataclass(frozen=True)
class ScopeState:
    """What one window's next decision needs of the last. This is a stored format."""

    episodes: tuple[ActiveAlert, ...] = ()
    version: int = 0  # of the counts last judged
    judged_ms: int = 0


@dataclass(frozen=True)
class Alert:
    """A rule's highest raised tier."""

    window: str
    feature: str
    metric: str
    kind: str
    tier: str
    level: int  # 1 for the mildest tier
    value: float
    threshold: float
    since_ms: int
    began_ms: int | None

    @property
    def needs_action(self) -> bool:
        return self.tier != MILD_TIER

    @property
    def excess(self) -> float:
        """How many times over its threshold it is, to rank alerts on different metrics."""
        over, under = abs(self.value), abs(self.threshold)
        if self.metric.endswith("_pvalue"):
            over, under = under, over
        return over / under if under else math.inf


def worst_first(alerts: Iterable[Alert]) -> tuple[Alert, ...]:
    return tuple(sorted(alerts, key=lambda alert: (-alert.level, -alert.excess)))


class Judge:
    def __init__(self, reference: CompiledBaseline, rulebook: Rulebook, interval_ms: int) -> None:
        self.reference, self.rulebook, self.interval_ms = reference, rulebook, interval_ms

    def still_ruled(self, window: str, memory: ScopeState) -> ScopeState:
        """Without the episodes whose rule, tier or feature has gone."""
        kept = (each for each in memory.episodes if not math.isnan(self._threshold(window, each)))
        return replace(memory, episodes=tuple(kept))

    def _threshold(self, window: str, episode: ActiveAlert) -> float:
        limits = self.rulebook.limits.get(window, {}).get(episode.metric)
        if limits is None or episode.tier not in self.rulebook.tiers:
            return math.nan
        return float(limits.thresholds[self._place(episode)])

    def _place(self, episode: ActiveAlert) -> Place:
        return self.rulebook.tiers.index(episode.tier), self.reference.rows[episode.feature]

    def decide(
        self,
        window: Window,
        shortest: Callable[[], Window],
        length_ms: int,
        memory: ScopeState,
        now_ms: int,
    ) -> ScopeState:
        """Take one look. Only a window that has gained events can start or clear an episode."""
        timeline = window.timeline
        if timeline is None:
            return memory
        fresh = timeline.version > memory.version
        # A gap in the feed is not time with data, and a stray event is only a little.
        longest_step = max(timeline.span.size_ms, self.interval_ms)
        fullness = min(1, window.distribution.counts.events / MIN_TO_CLEAR)
        elapsed = round(min(max(now_ms - memory.judged_ms, 0), longest_step) * fullness)
        level = self.alpha(length_ms)

        episodes = []
        for metric, limits in self.rulebook.limits.get(window.name, {}).items():
            known = {self._place(each): each for each in memory.episodes if each.metric == metric}
            evidence = weigh(self.reference, window, metric, limits, level)
            faulty = self._faulty(window, metric, known)
            if faulty.any() and (latest := shortest()) is not window:
                evidence = while_faulty(evidence, faulty, self.reference, latest)
            if fresh:
                for tier, row in np.argwhere(evidence.met).tolist():
                    if (tier, row) not in known:
                        known[tier, row] = self._begin(timeline, metric, (tier, row), now_ms)
            for place, episode in sorted(known.items()):
                value = float(evidence.values[place[1]])
                if episode.raised and (not fresh or math.isnan(value)):
                    episodes.append(episode)
                    continue
                kind = "data_fault" if faulty[place[1]] else KIND_OF[metric]
                episode = replace(episode, value=value, kind=kind)
                if not episode.raised:
                    episodes += _wait(episode, evidence, limits, place, now_ms)
                elif not evidence.gone[place]:
                    calm_ms = 0 if evidence.holds[place] else episode.calm_ms + elapsed
                    if 2 * calm_ms < length_ms:
                        episodes.append(replace(episode, calm_ms=calm_ms))
        if not fresh:
            return replace(memory, episodes=tuple(episodes))
        return ScopeState(tuple(episodes), timeline.version, now_ms)

    def at_once(self, window: Window) -> ScopeState:
        """The only look that a period gets. Nothing waits, and nothing is held over."""
        level, episodes = self.alpha(0), []
        for metric, limits in self.rulebook.limits.get(window.name, {}).items():
            evidence = weigh(self.reference, window, metric, limits, level)
            faulty = self._faulty(window, metric, {})
            for tier, row in np.argwhere(evidence.met).tolist():
                episode = ActiveAlert(
                    feature=self.reference.layout.features[row].name,
                    metric=metric,
                    tier=self.rulebook.tiers[tier],
                    kind="data_fault" if faulty[row] else KIND_OF[metric],
                    value=float(evidence.values[row]),
                    since_ms=0,
                    raised=True,
                )
                episodes.append(episode)
        return ScopeState(tuple(episodes))

    def alpha(self, length_ms: int) -> float:
        return alpha(max(len(self.reference.reported), 1), length_ms / self.interval_ms)

    def opened(self, memory: ScopeState, metric: str) -> Mask:
        """By tier and feature, whether there is an episode."""
        mask = np.zeros((len(self.rulebook.tiers), len(self.reference.rows)), dtype=bool)
        for episode in memory.episodes:
            mask[self._place(episode)] |= episode.metric == metric
        return mask

    def near(self, window: Window, length_ms: int, memory: ScopeState) -> bool:
        """Whether a rule on a shift, though not met, may have been met a little earlier."""
        level = self.alpha(length_ms) * _NEAR_ALPHA
        return any(
            (
                weigh(self.reference, window, metric, limits, level, _NEAR_LEVEL).met
                & ~self.opened(memory, metric)
            ).any()
            for metric, limits in self.rulebook.limits[window.name].items()
            if metric not in (*SCANS, *SHARES)
        )

    def due(self, window: str, memory: ScopeState) -> list[int]:
        """When each episode that is waiting will have waited long enough."""
        limits, rows = self.rulebook.limits[window], self.reference.rows
        waiting = (each for each in memory.episodes if not each.raised)
        return [e.since_ms + int(limits[e.metric].for_ms[rows[e.feature]]) for e in waiting]

    def _begin(self, timeline: Timeline, metric: str, place: Place, now_ms: int) -> ActiveAlert:
        tier, row = place
        feature, began_ms = self.reference.layout.features[row].name, None
        if metric in SCANS:
            began_ms = timeline.span.start_of(
                onset(self.reference, timeline.binned_panes, metric, row)
            )
        tier_name = self.rulebook.tiers[tier]
        return ActiveAlert(
            feature, metric, tier_name, KIND_OF[metric], 0, now_ms, began_ms=began_ms
        )

    def _faulty(self, window: Window, metric: str, known: Mapping[Place, ActiveAlert]) -> Mask:
        """The features whose PSI comes mostly of a fault.

        A change of kind is a new page, so it takes less to stay a fault than to become one.
        """
        enough = np.full(len(self.reference.rows), 0.5)
        if metric != "psi":
            return np.zeros(enough.size, dtype=bool)
        enough[[row for (_, row), each in known.items() if each.kind == "data_fault"]] = 0.25
        return fault_shares(self.reference, window) > enough

    def alerts(
        self, windows: Sequence[Window], memories: Mapping[str, ScopeState]
    ) -> tuple[Alert, ...]:
        """The raised alerts, worst first."""
        listed = [
            a for each in windows for a in self._alerts(each, memories.get(each.name, ScopeState()))
        ]
        return worst_first(listed)

    def _alerts(self, window: Window, memory: ScopeState) -> Iterator[Alert]:
        raised = sorted((each for each in memory.episodes if each.raised), key=self._place)
        for episode in {(each.feature, each.metric): each for each in raised}.values():
            tier, row = self._place(episode)
            value = float(values_of(window, episode.metric)[row])
            yield Alert(
                window=window.name,
                feature=episode.feature,
                metric=episode.metric,
                kind=episode.kind,
                tier=episode.tier,
                level=tier + 1,
                value=episode.value if math.isnan(value) else value,
                threshold=self._threshold(window.name, episode),
                since_ms=episode.since_ms,
                began_ms=episode.began_ms,
            )


def _wait(
    episode: ActiveAlert, evidence: Evidence, limits: RuleLimits, place: Place, now_ms: int
) -> list[ActiveAlert]:
    """An episode that is not yet raised ends as soon as its rule is not met."""
    if not evidence.met[place]:
        return []
    if max(now_ms - episode.since_ms, 0) < limits.for_ms[place[1]]:
        return [episode]
    return [replace(episode, raised=True, since_ms=now_ms)]
