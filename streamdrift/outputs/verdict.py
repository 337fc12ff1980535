"""What a review or a replay comes to, in the few lines that are read first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from statistics import median

from streamdrift.core.alerts.appraisal import CohortResult
from streamdrift.core.alerts.rules import COHORT
from streamdrift.core.alerts.tiers import Alert, worst_first
from streamdrift.core.drift.window import Window
from streamdrift.core.report.review import PeriodReport, ReplayReport, Transition
from streamdrift.outputs.all_clear import (
    ALL_CLEAR,
    MIN_LOANS,
    TOO_FEW,
    has_enough_loans,
    outcome_basis,
    too_few_loans,
)
from streamdrift.outputs.outcomes import DIAGNOSIS_NAMES
from streamdrift.outputs.wording import Finding, counted, findings, severity

USUAL_OVER_PERIODS = 7  # a period's size is set against the median of so many, up to the last
MIN_COVERAGE = 0.9  # of the best period's, for outcomes to count as complete


@dataclass(frozen=True)
class Verdict:
    severity: str
    headline: str
    notes: Sequence[str]
    window: Window  # the period that the findings are about
    findings: Sequence[Finding]
    cohort_result: (
        CohortResult | None
    )  # the outcomes that it rests on, which lag behind the features


@dataclass(frozen=True)
class Notification:
    """A time during which some alert of one kind stood at a tier or above: one notification."""

    kind: str
    level: int
    start_ms: int
    end_ms: int | None
    features: Sequence[str]


def alerts_by_window(review: PeriodReport) -> dict[str, list[Alert]]:
    """Those on features."""
    alerts: dict[str, list[Alert]] = {window.name: [] for window in review.windows}
    for alert in review.feature_alerts:
        alerts[alert.window].append(alert)
    return alerts


def period_levels(review: PeriodReport) -> dict[str, int]:
    """The highest tier of each, on its features or its outcomes."""
    alerts = alerts_by_window(review)
    for each in review.cohort_results:
        alerts[each.cohort.name] += each.alerts
    return {name: max((a.level for a in each), default=0) for name, each in alerts.items()}


def needs_action(review: PeriodReport, level: int) -> bool:
    return severity(review, level) in ("warning", "critical")


def verdict(review: PeriodReport) -> Verdict:
    """Sum up the latest period and the latest outcomes. It is green only if nothing ever fired."""
    alerts, levels = alerts_by_window(review), period_levels(review)
    window, cohort_result = _current_period(review), _current_outcomes(review)
    current = worst_first([*alerts[window.name], *(cohort_result.alerts if cohort_result else ())])
    serious = [each for each in current if each.needs_action]
    place = f" in {window.name}" if len(review.windows) > 1 or window.name[0].isdigit() else ""

    covered = {window.name: max((each.level for each in alerts[window.name]), default=0)}
    if cohort_result and cohort_result.alerts:
        name = cohort_result.cohort.name
        covered[name] = max(covered.get(name, 0), cohort_result.alerts[0].level)
    others = {
        name: level
        for name, level in levels.items()
        if level > covered.get(name, 0) and needs_action(review, level)
    }

    notes = []
    if not has_enough_loans(window):
        notes.append(too_few_loans(window))
    elif not serious:
        events = counted(window.distribution.counts.events, "event")
        notes += [f"This rests on the {events}{place}.", outcome_basis(review, cohort_result)]
    if window is not review.windows[-1]:
        notes.append("What came after it has few events so far.")
    for level in sorted(set(others.values()), reverse=True):
        names = [name for name in others if others[name] == level]
        when = names[0] if len(names) == 1 else f"first {names[0]}, last {names[-1]}"
        tier = review.rulebook.tiers[level - 1].capitalize()
        notes.append(f"{tier} in {counted(len(names), 'other period')}: {when}.")

    if serious:
        colour, headline = (
            severity(review, serious[0].level),
            _headline(review, serious, window, place, cohort_result),
        )
    else:
        colour, headline = _quiet_headline(review, window, place, others)
    return Verdict(
        severity=colour,
        headline=headline,
        notes=[*notes, *review.source.problems],
        window=window,
        findings=findings(replace(review, alerts=current)),
        cohort_result=cohort_result,
    )


def _current_period(review: PeriodReport) -> Window:
    """The last period of the usual size, or a shorter one after it whose alerts are no milder."""
    alerts, sizes = alerts_by_window(review), [w.distribution.counts.events for w in review.windows]
    at = _worst_since(_are_full(sizes), [alerts[each.name] for each in review.windows])
    return review.windows[at]


def _current_outcomes(review: PeriodReport) -> CohortResult | None:
    """The last outcomes that are complete and conclusive, or later ones that are no milder."""
    cohort_results = review.cohort_results
    if not cohort_results:
        return None
    full = _are_full([int(each.cohort.overall["labelled"]) for each in cohort_results])
    coverage = [each.cohort.overall["label_coverage_ratio"] for each in cohort_results]
    best = max(share for share in coverage if share > 0)
    complete = [
        is_full
        and share >= MIN_COVERAGE * best
        and not each.cohort.untested
        and "undetermined" not in each.diagnosis.kinds
        for each, is_full, share in zip(cohort_results, full, coverage, strict=True)
    ]
    if not any(complete) and not any(each.alerts for each in cohort_results):
        tested = [each for each in cohort_results if not each.cohort.untested]
        return (tested or cohort_results)[-1]
    return cohort_results[_worst_since(complete, [each.alerts for each in cohort_results])]


def _are_full(sizes: Sequence[int]) -> list[bool]:
    """Whether each period is at least half as large as the latest ones usually are."""
    usual = median([size for size in sizes if size][-USUAL_OVER_PERIODS:])
    return [2 * size >= usual for size in sizes]


def _worst_since(full: Sequence[bool], alerts: Sequence[Sequence[Alert]]) -> int:
    """Choose among the last full period and the lesser ones after it, and return its position.

    A lesser period can add a finding, but it is too small or too young to take one back.
    Within a tier, concept drift comes first, because its remedy includes that of a prior shift.
    """
    last_full = max((at for at, is_full in enumerate(full) if is_full), default=0)
    alerting = [
        (alert.level, alert.kind == "concept", at)
        for at in range(last_full, len(full))
        for alert in alerts[at]
        if alert.needs_action
    ]
    return max(alerting)[-1] if alerting else last_full


def _quiet_headline(
    review: PeriodReport, window: Window, place: str, others: Mapping[str, int]
) -> tuple[str, str]:
    """The tone and headline when nothing stands. `others` has the tiers of the other periods."""
    enough = has_enough_loans(window)
    headline = f"{ALL_CLEAR if enough else TOO_FEW}{place}"
    second_clause = headline[0].lower() + headline[1:]
    if others:
        level = max(others.values())
        last = [name for name in others if others[name] == level][-1]
        tier = review.rulebook.tiers[level - 1].capitalize()
        return "info", f"{tier} earlier, in {last}; {second_clause}"
    if any(each.cohort.suspect for each in review.cohort_results):
        return "info", f"Some outcomes cannot be judged; otherwise {second_clause}"
    return "ok" if enough else "info", headline


def _headline(
    review: PeriodReport,
    serious: Sequence[Alert],
    window: Window,
    place: str,
    cohort_result: CohortResult | None,
) -> str:
    said = []
    if moved := {each.feature for each in serious if each.window != COHORT}:
        features = counted(len(review.reference.reported), "feature")
        said.append(f"{len(moved)} of {features} {'needs' if len(moved) == 1 else 'need'} action")
    kinds = dict.fromkeys(DIAGNOSIS_NAMES[each.kind] for each in serious if each.window == COHORT)
    if kinds and cohort_result:
        whose, period = "", cohort_result.cohort.name
        if period != window.name and moved:
            whose = f" of {period}"
        elif period != window.name:
            place = f" in {period}"
        said.append(f"the outcomes{whose} show {' and '.join(kinds)}")
    return f"{serious[0].tier.capitalize()}{place}: {', and '.join(said)}"


def _rule(change: Transition) -> str:
    """A diagnosis rule has an alert for each finding."""
    return f"diagnosis: {change.kind}" if change.metric == "diagnosis" else change.metric


def notifications(replay: ReplayReport) -> list[Notification]:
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
            ended.append(Notification(*key, start_ms, time_ms, list(features)))
    still = [
        Notification(*key, start, None, list(features)) for key, (start, features) in open_.items()
    ]
    return sorted(ended + still, key=lambda each: (each.start_ms, each.kind, each.level))


def replay_verdict(replay: ReplayReport, found: Sequence[Notification]) -> tuple[str, str]:
    """The tone and the headline. `found` are the replay's notifications."""
    if not found and replay.source.events < MIN_LOANS:
        return "info", TOO_FEW
    if not found:
        events = counted(replay.source.events, "event")
        headline = f"No alert that needs action would have fired on these {events}"
        cohort_results = (*replay.cohort_results, *replay.periods.cohort_results)
        if any(each.cohort.suspect for each in cohort_results):
            return "info", f"{headline}, but some outcomes cannot be judged"
        return "ok", headline
    tiers = replay.rulebook.tiers
    levels = sorted({each.level for each in found}, reverse=True)
    counts = {tiers[at - 1]: sum(each.level == at for each in found) for at in levels}
    times = (f"{tier} {'once' if n == 1 else f'{n:,} times'}" for tier, n in counts.items())
    return severity(replay, replay.level), f"Would have notified: {', '.join(times)}"


@dataclass(frozen=True)
class RuleHistory:
    """One rule's record on one feature."""

    window: str
    metric: str
    feature: str
    level: int  # the highest reached
    times: int
    first_ms: int
    total_ms: int


def rule_histories(replay: ReplayReport) -> list[RuleHistory]:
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
        found.append(RuleHistory(*key, max(e.after for e in own), len(starts), starts[0], total_ms))
    return sorted(found, key=lambda each: (-each.level, each.first_ms))
