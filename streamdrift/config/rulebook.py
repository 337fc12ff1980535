"""Turn the config's `alerts` sections into each model's rules, and find those that cannot work."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from streamdrift.config.alerts import RULE_KEYS, AlertsConfig, RuleConfig
from streamdrift.config.fields import Duration
from streamdrift.config.loading import KeyPath
from streamdrift.config.model import ModelConfig
from streamdrift.config.root import Config
from streamdrift.core.alerts.rules import (
    TIERS,
    Rule,
    Rulebook,
    compile_rules,
    default_rules,
    features_with,
    matches,
)
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.schema.metrics import METRICS, Direction, Subject
from streamdrift.core.schema.scope import RollingCohort
from streamdrift.errors import suggest

Problems = Iterator[tuple[KeyPath, str]]


def rulebook(config: Config, model: ModelConfig, reference: CompiledBaseline) -> Rulebook:
    alerts = config.alerts_of(model)
    rules = default_rules(model.rolling_windows) if alerts.defaults else []
    for rule in alerts.rules:
        patterns = rule.windows
        windows = [w.text for w in model.windows if any(_is_window(w, p) for p in patterns)]
        if METRICS[rule.metric].subject is Subject.COHORT:
            windows = []
        thresholds = rule.thresholds if rule.enabled else {}
        wait_ms = rule.wait.ms if rule.wait else 0
        rules.append(
            Rule(rule.metric, thresholds, windows, rule.features, wait_ms, rule.significant)
        )
    if model.batch_gap:
        rules = [rule for rule in rules if not METRICS[rule.metric].scan_of]
    return compile_rules(reference, alerts.tiers, rules, model.rolling_windows)


def _is_window(window: Duration, pattern: str) -> bool:
    with suppress(ValueError):
        return Duration.parse(pattern).ms == window.ms
    return matches(window.text, pattern)


def rule_problems(config: Config, references: Sequence[CompiledBaseline] | None) -> Problems:
    """Yield each mistake with its place. Feature patterns are checked only with baselines."""
    everyone = range(len(config.models))
    sections: list[tuple[KeyPath, AlertsConfig, Sequence[int]]] = [
        (("alerts",), config.alerts, everyone),
        *((("models", at, "alerts"), config.models[at].alerts, [at]) for at in everyone),
    ]
    for place, section, users in sections:
        models = [config.models[at] for at in users]
        in_force = [config.alerts_of(model) for model in models]
        misfit = any(each.defaults and each.tiers != TIERS for each in in_force)
        if misfit and section.model_fields_set & {"tiers", "defaults"}:
            yield (*place, "tiers"), "the default rules use other tiers. Set `defaults: false`."
        for number, rule in enumerate(section.rules):
            here = (*place, "rules", number)
            for tiers in {each.tiers for each in in_force}:
                yield from _threshold_problems(here, rule, tiers)
            yield from _window_problems(here, rule, models)
            if references:
                yield from _feature_problems(here, rule, [references[at] for at in users])


def _threshold_problems(place: KeyPath, rule: RuleConfig, tiers: Sequence[str]) -> Problems:
    unknown = [key for key in rule.thresholds if key not in tiers]
    for key in unknown:
        yield (*place, key), f"unknown key. {suggest(key, [*tiers, *RULE_KEYS])}"
    if rule.enabled and not rule.thresholds:
        yield place, f"give a threshold for one of {', '.join(tiers)}, or `enabled: false`."
    given = [(tier, rule.thresholds[tier]) for tier in tiers if tier in rule.thresholds]
    spec = METRICS[rule.metric]
    is_pvalue = spec.direction is Direction.BELOW
    for (milder, low), (tier, high) in pairwise(given):
        if spec.kind_ranks and high <= low:
            yield (*place, tier), "give prior one tier, and concept a higher one."
        elif (high >= low) if is_pvalue else (high <= low):
            side = "below" if is_pvalue else "above"
            yield (
                (*place, tier),
                f"thresholds are out of order: it must be {side} {milder}'s {low:g}.",
            )
    for tier, threshold in given:
        if (is_pvalue and threshold <= 0) or (spec.range == "fraction" and threshold >= 1):
            yield (*place, tier), f"{rule.metric} lies between 0 and 1, and so must its threshold."
        elif threshold < 0 and spec.range != "any":
            yield (*place, tier), "must not be negative. A shift is judged by its size."


def _window_problems(place: KeyPath, rule: RuleConfig, models: Sequence[ModelConfig]) -> Problems:
    spec = METRICS[rule.metric]
    windows = {window for model in models for window in model.windows}
    for at, pattern in enumerate(rule.windows):
        if spec.subject is Subject.COHORT:
            if not matches(RollingCohort.name, pattern):
                yield (
                    (*place, "windows", at),
                    f"{rule.metric} has only the window {RollingCohort.name!r}.",
                )
        elif not any(_is_window(window, pattern) for window in windows):
            known = ", ".join(window.text for window in sorted(windows, key=lambda w: w.ms))
            yield (*place, "windows", at), f"{pattern!r} matches no window. There are {known}."
    if rule.enabled and spec.scan_of and all(model.batch_gap for model in models):
        yield (*place, "metric"), f"{rule.metric} is not computed when there is a batch_gap."


def _feature_problems(
    place: KeyPath, rule: RuleConfig, references: Sequence[CompiledBaseline]
) -> Problems:
    spec = METRICS[rule.metric]
    if spec.subject is Subject.COHORT and not any(each.expectation for each in references):
        if rule.enabled:
            yield (*place, "metric"), f"{rule.metric} needs a baseline with --score and --label."
        return
    names = {name: None for each in references for name in features_with(each, spec)}
    for at, pattern in enumerate(rule.features):
        if not any(matches(name, pattern) for name in names):
            problem = f"{pattern!r} matches no feature that has a {rule.metric}."
            yield (*place, "features", at), f"{problem} {suggest(pattern, names)}"
