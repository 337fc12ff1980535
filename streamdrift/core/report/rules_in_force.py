"""List the rules that apply after precedence, for `check` and for the pack."""

from typing import NamedTuple

from streamdrift.core.alerts.rules import NO_RULE, LimitsByMetric, Rulebook
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.report.wording import duration
from streamdrift.core.schema.scope import RollingCohort
from streamdrift.errors import listing


class RuleRow(NamedTuple):
    """One line of the table of rules."""

    window: str
    metric: str
    features: str
    notes: str
    thresholds: list[str]  # by tier


def rolling_rules(reference: CompiledBaseline, rulebook: Rulebook) -> list[RuleRow]:
    scopes = {**rulebook.limits, RollingCohort.name: rulebook.cohort_limits}
    return [row for scope in scopes.items() for row in _rows(reference, rulebook, *scope)]


def period_rules(reference: CompiledBaseline, rulebook: Rulebook, outcomes: bool) -> list[RuleRow]:
    limits = {**rulebook.period_limits, **(rulebook.cohort_limits if outcomes else {})}
    return _rows(reference, rulebook, "", limits)


def _rows(
    reference: CompiledBaseline, rulebook: Rulebook, window: str, by_metric: LimitsByMetric
) -> list[RuleRow]:
    """List the rules of one scope. A period has no window's name, and takes no `for`."""
    rows = []
    for metric, limits in by_metric.items():
        for number in sorted(set(limits.rule.tolist()) - {NO_RULE}):
            rule = rulebook.rules[number]
            names = [name for name, row in reference.rows.items() if limits.rule[row] == number]
            notes = []
            if rule.for_ms and window:
                notes.append(f"for {duration(rule.for_ms)}")
            if not rule.significant:
                notes.append("plain threshold")
            if not rule.thresholds:
                notes.append("off")
            thresholds = [rule.limit(tier) for tier in rulebook.tiers]
            rows.append(
                RuleRow(window, metric, listing(names, most=2), ", ".join(notes), thresholds)
            )
    return rows
