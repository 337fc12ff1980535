"""What a review or a replay comes to, in the few lines that are read first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median

from streamdrift.core.alerts.appraisal import Appraisal
from streamdrift.core.alerts.rules import COHORT
from streamdrift.core.alerts.tiers import Alert, worst_first
from streamdrift.core.drift.window import Window
from streamdrift.core.results.review import Replay, Review, Transition
from streamdrift.outputs.outcomes import DIAGNOSIS_NAMES
from streamdrift.outputs.wording import Finding, counted, findings, tone

FEW_EVENTS = 200


@dataclass(frozen=True)
class Verdict:
    tone: str
    headline: str
    notes: Sequence[str]
    window: Window  # the period that the findings are about
    findings: Sequence[Finding]
    appraisal: Appraisal | None  # the latest that can be judged; outcomes lag behind the features


@dataclass(frozen=True)
class Spell:
    """A time during which some alert of one kind stood at a tier or above: one notification."""

    kind: str
    level: int
    start_ms: int
    end_ms: int | None
    features: Sequence[str]


def alerts_by_window(review: Review) -> dict[str, list[Alert]]:
    """Those on features."""
    alerts: dict[str, list[Alert]] = {window.name: [] for window in review.windows}
    for alert in review.feature_alerts:
        alerts[alert.window].append(alert)
    return alerts


def period_levels(review: Review) -> dict[str, int]:
    """The highest tier of each, on its features or its outcomes."""
    alerts = alerts_by_window(review)
    for each in review.appraisals:
        alerts[each.cohort.name] += each.alerts
    return {name: max((a.level for a in each), default=0) for name, each in alerts.items()}


def needs_action(review: Review, level: int) -> bool:
    return tone(review, level) in ("warning", "critical")


def verdict(review: Review) -> Verdict:
    """About the latest period. One that has barely begun and shows nothing is passed over."""
    alerts, tiers = alerts_by_window(review), review.rulebook.tiers
    levels = period_levels(review)
    usual = median(each.profile.counts.events for each in review.windows[-4:])
    latest = next(
        each
        for each in reversed(review.windows)
        if 2 * each.profile.counts.events >= usual or needs_action(review, levels[each.name])
    )
    tested = [each for each in review.appraisals if not each.cohort.untested]
    appraisal = next(reversed(tested or review.appraisals), None)
    current = worst_first([*alerts[latest.name], *(appraisal.alerts if appraisal else ())])
    serious = [each for each in current if needs_action(review, each.level)]
    events = latest.profile.counts.events

    notes = []
    if events < FEW_EVENTS:
        notes.append(
            f"With {counted(events, 'event')}, only a gross change can be told from noise."
        )
    if latest is not review.windows[-1]:
        notes.append("What came after it has few events so far, and no alert that needs action.")
    suspect = [each.cohort for each in review.appraisals if each.cohort.suspect]
    notes += (
        f"The outcomes of {each.name} are not judged. {each.untested}" for each in suspect[-1:]
    )
    others = {name: at for name, at in levels.items() if name != latest.name}
    for at in sorted({at for at in others.values() if needs_action(review, at)}, reverse=True):
        names = [name for name in others if others[name] == at]
        when = names[0] if len(names) == 1 else f"first {names[0]}, last {names[-1]}"
        notes.append(
            f"{tiers[at - 1].capitalize()} in {counted(len(names), 'earlier period')}: {when}."
        )
    return Verdict(
        tone=tone(review, serious[0].level) if serious else "ok",
        headline=_headline(review, serious, latest.name, appraisal),
        notes=[*notes, *review.source.problems],
        window=latest,
        findings=findings(replace(review, alerts=current)),
        appraisal=appraisal,
    )


def _headline(
    review: Review, serious: Sequence[Alert], period: str, appraisal: Appraisal | None
) -> str:
    place = f" in {period}" if len(review.windows) > 1 or period[0].isdigit() else ""
    if not serious:
        return f"No drift needs action{place}"
    said = []
    if moved := {each.feature for each in serious if each.window != COHORT}:
        features = counted(len(review.reference.reported), "feature")
        said.append(f"{len(moved)} of {features} {'needs' if len(moved) == 1 else 'need'} action")
    kinds = dict.fromkeys(DIAGNOSIS_NAMES[each.kind] for each in serious if each.window == COHORT)
    if kinds and appraisal:
        whose = f" of {appraisal.cohort.name}" * (appraisal.cohort.name != period)
        said.append(f"the outcomes{whose} show {' and '.join(kinds)}")
        place *= bool(moved or not whose)
    return f"{serious[0].tier.capitalize()}{place}: {', and '.join(said)}"


def _rule(change: Transition) -> str:
    """A diagnosis rule has an alert for each finding."""
    return f"diagnosis: {change.kind}" if change.metric == "diagnosis" else change.metric


def spells(replay: Replay) -> list[Spell]:
    """Oldest first. Tiers that need no action have none."""
    levels = [at + 1 for at in range(len(replay.rulebook.tiers)) if needs_action(replay, at + 1)]
    standing: dict[tuple[str, str, str], tuple[str, int]] = {}
    open_: dict[tuple[str, int], tuple[int, dict[str, None]]] = {}
    ended = []
    for time_ms, changes in groupby(replay.transitions, lambda each: each.time_ms):
        standing |= {(c.feature, c.window, _rule(c)): (c.kind, c.after) for c in changes}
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
    counts = {tiers[at - 1]: sum(each.level == at for each in found) for at in levels}
    times = (f"{tier} {'once' if n == 1 else f'{n:,} times'}" for tier, n in counts.items())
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

    def alert(each: Transition) -> tuple[str, str, str]:
        return each.window, _rule(each), each.feature

    found = []
    for key, group in groupby(sorted(replay.transitions, key=alert), alert):
        own = list(group)
        starts = [each.time_ms for each in own if not each.before]
        ends = [each.time_ms for each in own if not each.after]
        ends.append(replay.matured_ms if key[0] == COHORT else replay.end_ms)
        total_ms = sum(end - start for start, end in zip(starts, ends, strict=False))
        found.append(Firing(*key, max(e.after for e in own), len(starts), starts[0], total_ms))
    return sorted(found, key=lambda each: (-each.level, each.first_ms))
