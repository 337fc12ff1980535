"""What a review or a replay comes to, in the few lines that are read first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median

from streamdrift.core.review import Replay, Review
from streamdrift.core.tiers import Alert
from streamdrift.core.window import Window
from streamdrift.outputs.wording import Finding, counted, findings, tone

FEW_EVENTS = 200


@dataclass(frozen=True)
class Verdict:
    tone: str
    headline: str
    notes: Sequence[str]
    window: Window  # the period that the findings are about
    findings: Sequence[Finding]


@dataclass(frozen=True)
class Spell:
    """A time during which some alert of one kind stood at a tier or above: one notification."""

    kind: str
    level: int
    start_ms: int
    end_ms: int | None
    features: Sequence[str]


def alerts_by_window(review: Review) -> dict[str, list[Alert]]:
    alerts: dict[str, list[Alert]] = {window.name: [] for window in review.windows}
    for alert in review.alerts:
        alerts[alert.window].append(alert)
    return alerts


def needs_action(review: Review, level: int) -> bool:
    return tone(review, level) in ("warning", "critical")


def verdict(review: Review) -> Verdict:
    """About the latest period. One that has barely begun and shows nothing is passed over."""
    alerts, tiers = alerts_by_window(review), review.rulebook.tiers
    levels = {name: each[0].level if each else 0 for name, each in alerts.items()}
    usual = median(each.profile.counts.events for each in review.windows[-4:])
    latest = next(
        each
        for each in reversed(review.windows)
        if 2 * each.profile.counts.events >= usual or needs_action(review, levels[each.name])
    )
    level, events = levels[latest.name], latest.profile.counts.events
    place = f" in {latest.name}" if len(review.windows) > 1 or latest.name[0].isdigit() else ""
    moved = {each.feature for each in alerts[latest.name] if needs_action(review, each.level)}
    features = counted(len(review.reference.reported), "feature")
    headline = f"No drift needs action{place}"
    if moved:
        verb = "needs" if len(moved) == 1 else "need"
        headline = (
            f"{tiers[level - 1].capitalize()}{place}: {len(moved)} of {features} {verb} action"
        )

    notes = []
    if events < FEW_EVENTS:
        notes.append(
            f"With {counted(events, 'event')}, only a gross change can be told from noise."
        )
    if latest is not review.windows[-1]:
        notes.append("What came after it has few events so far, and no alert that needs action.")
    others = {name: at for name, at in levels.items() if name != latest.name}
    for at in sorted({at for at in others.values() if needs_action(review, at)}, reverse=True):
        names = [name for name in others if others[name] == at]
        when = names[0] if len(names) == 1 else f"first {names[0]}, last {names[-1]}"
        notes.append(
            f"{tiers[at - 1].capitalize()} in {counted(len(names), 'earlier period')}: {when}."
        )
    found = findings(replace(review, alerts=tuple(alerts[latest.name])))
    colour = tone(review, level) if moved else "ok"
    return Verdict(colour, headline, [*notes, *review.source.problems], latest, found)


def spells(replay: Replay) -> list[Spell]:
    """Oldest first. Tiers that need no action have none."""
    levels = [at + 1 for at in range(len(replay.rulebook.tiers)) if needs_action(replay, at + 1)]
    standing: dict[tuple[str, str, str], tuple[str, int]] = {}
    open_: dict[tuple[str, int], tuple[int, dict[str, None]]] = {}
    ended = []
    for time_ms, changes in groupby(replay.transitions, lambda each: each.time_ms):
        standing |= {(c.feature, c.window, c.metric): (c.kind, c.after) for c in changes}
        standing = {key: state for key, state in standing.items() if state[1]}
        active = set()
        for (feature, _, _), (kind, level) in standing.items():
            for key in ((kind, each) for each in levels if each <= level):
                open_.setdefault(key, (time_ms, {}))[1][feature] = None
                active.add(key)
        for key in open_.keys() - active:
            start_ms, features = open_.pop(key)
            ended.append(Spell(*key, start_ms, time_ms, list(features)))
    still = [Spell(*key, start, None, list(features)) for key, (start, features) in open_.items()]
    return sorted(ended + still, key=lambda each: (each.start_ms, each.kind, each.level))


def replay_headline(replay: Replay, found: Sequence[Spell]) -> str:
    tiers = replay.rulebook.tiers
    levels = sorted({each.level for each in found}, reverse=True)
    times = (
        f"{tiers[at - 1]} {counted(sum(s.level == at for s in found), 'time')}" for at in levels
    )
    if not found:
        return "No alert that needs action would have fired"
    return f"Would have notified: {', '.join(times)}"


@dataclass(frozen=True)
class Firing:
    """One rule's record on one feature."""

    window: str
    metric: str
    feature: str
    level: int  # the highest reached
    times: int
    first_ms: int
    total_ms: int


def firings(replay: Replay) -> list[Firing]:
    """Worst first."""
    changes = sorted(replay.transitions, key=lambda each: (each.window, each.metric, each.feature))
    found = []
    for key, group in groupby(changes, lambda each: (each.window, each.metric, each.feature)):
        own = list(group)
        starts = [each.time_ms for each in own if not each.before]
        ends = [each.time_ms for each in own if not each.after] + [replay.end_ms]
        total_ms = sum(end - start for start, end in zip(starts, ends, strict=False))
        found.append(Firing(*key, max(e.after for e in own), len(starts), starts[0], total_ms))
    return sorted(found, key=lambda each: (-each.level, each.first_ms))
