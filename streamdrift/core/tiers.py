"""Raising, holding and clearing alerts. Time is the stream's own, so history can be replayed."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamdrift.core.evidence import Evidence, fault_share, values_of, weigh
from streamdrift.core.reference import Reference
from streamdrift.core.rules import KIND_OF, Limits, Rulebook
from streamdrift.core.scans import SCANS, onset
from streamdrift.core.significance import alpha
from streamdrift.core.window import Timeline, Window

FEWEST_TO_CLEAR = 30  # events; with fewer, a low value may be luck, and an alert waits its time


@dataclass(frozen=True)
class Episode:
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
class Memory:
    """What one window's next decision needs of the last. This is a stored format."""

    episodes: tuple[Episode, ...] = ()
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
    def excess(self) -> float:
        """How many times over its threshold it is, to rank alerts on different metrics."""
        over, under = abs(self.value), abs(self.threshold)
        if self.metric.endswith("_pvalue"):
            over, under = under, over
        return over / under if under else math.inf


class Judge:
    def __init__(self, reference: Reference, rulebook: Rulebook, interval_ms: int) -> None:
        self.reference, self.rulebook, self.interval_ms = reference, rulebook, interval_ms
        self._rows = {feature.name: row for row, feature in enumerate(reference.grid.features)}

    def still_ruled(self, window: str, memory: Memory) -> Memory:
        """Without the episodes whose rule, tier or feature has gone."""
        kept = (each for each in memory.episodes if not math.isnan(self._threshold(window, each)))
        return replace(memory, episodes=tuple(kept))

    def _threshold(self, window: str, episode: Episode) -> float:
        limits = self.rulebook.limits.get(window, {}).get(episode.metric)
        if limits is None or episode.tier not in self.rulebook.tiers:
            return math.nan
        return float(limits.thresholds[self._place(episode)])

    def _place(self, episode: Episode) -> tuple[int, int]:
        return self.rulebook.tiers.index(episode.tier), self._rows[episode.feature]

    def decide(self, window: Window, length_ms: int, memory: Memory, now_ms: int) -> Memory:
        """Take one look. Only a window that has gained events can start or end an episode."""
        timeline = window.timeline
        if timeline is None:
            return memory
        fresh = timeline.version > memory.version
        # A gap in the feed is not time with data.
        elapsed = min(
            max(now_ms - memory.judged_ms, 0), max(timeline.span.size_ms, self.interval_ms)
        )
        level = alpha(max(len(self.reference.reported), 1), length_ms / self.interval_ms)

        episodes = []
        for metric, limits in self.rulebook.limits.get(window.name, {}).items():
            evidence = weigh(self.reference, window, metric, limits, level)
            known = {self._place(each): each for each in memory.episodes if each.metric == metric}
            if fresh:
                known |= self._begin(window, timeline, metric, evidence, known, now_ms)
            for place, episode in known.items():
                if not episode.raised:
                    episodes += _wait(episode, evidence, limits, place, now_ms)
                elif not fresh or math.isnan(evidence.values[place[1]]):
                    episodes.append(episode)
                else:
                    calm_ms = 0 if evidence.holds[place] else episode.calm_ms + elapsed
                    at_once = (
                        evidence.gone[place] and window.profile.counts.events >= FEWEST_TO_CLEAR
                    )
                    if not at_once and 2 * calm_ms < length_ms:
                        value = float(evidence.values[place[1]])
                        kind = self._kind(window, metric, place[1], episode.kind)
                        episodes.append(replace(episode, calm_ms=calm_ms, value=value, kind=kind))
        if not fresh:
            return replace(memory, episodes=tuple(episodes))
        return Memory(tuple(episodes), timeline.version, now_ms)

    def _begin(
        self,
        window: Window,
        timeline: Timeline,
        metric: str,
        evidence: Evidence,
        known: Mapping[tuple[int, int], Episode],
        now_ms: int,
    ) -> dict[tuple[int, int], Episode]:
        begun = {}
        for tier, row in np.argwhere(evidence.met).tolist():
            if (tier, row) not in known:
                pane = (
                    onset(self.reference, timeline.briefs, metric, row) if metric in SCANS else None
                )
                begun[tier, row] = Episode(
                    feature=self.reference.grid.features[row].name,
                    metric=metric,
                    tier=self.rulebook.tiers[tier],
                    kind=self._kind(window, metric, row, KIND_OF[metric]),
                    value=float(evidence.values[row]),
                    since_ms=now_ms,
                    began_ms=None if pane is None else timeline.span.start_of(pane),
                )
        return begun

    def _kind(self, window: Window, metric: str, row: int, before: str) -> str:
        """A change of kind is a new page, so it takes less to stay a fault than to become one."""
        if metric != "psi":
            return KIND_OF[metric]
        enough = 0.25 if before == "data_fault" else 0.5
        return "data_fault" if fault_share(self.reference, window, row) > enough else "covariate"

    def alerts(
        self, windows: Sequence[Window], memories: Mapping[str, Memory]
    ) -> tuple[Alert, ...]:
        """The raised alerts, worst first."""
        listed = [
            a for each in windows for a in self._alerts(each, memories.get(each.name, Memory()))
        ]
        return tuple(sorted(listed, key=lambda alert: (-alert.level, -alert.excess)))

    def _alerts(self, window: Window, memory: Memory) -> Iterator[Alert]:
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
    episode: Episode, evidence: Evidence, limits: Limits, place: tuple[int, int], now_ms: int
) -> list[Episode]:
    """An episode that is not yet raised ends as soon as its rule is not met."""
    if not evidence.met[place]:
        return []
    if max(now_ms - episode.since_ms, 0) < limits.for_ms[place[1]]:
        return [episode]
    return [replace(episode, raised=True, since_ms=now_ms)]
