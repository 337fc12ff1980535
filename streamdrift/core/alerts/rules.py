"""Alert rules: the defaults, and which rule governs each metric, feature and window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import assert_never

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.schema.metrics import METRICS, MetricSpec, Subject
from streamdrift.core.schema.scope import Period, RollingWindow
from streamdrift.core.values.arrays import Floats, Ints, Mask
from streamdrift.core.values.times import DAY

TIERS = ("info", "warning", "critical")
MILD_TIER = "info"  # the one tier that needs no action
NO_RULE = -1


@dataclass(frozen=True)
class Rule:
    """The thresholds on one metric, and the windows and features that they apply to."""

    metric: str
    thresholds: Mapping[str, float]  # by tier; none turns the metric off
    windows: Sequence[str] = ()  # by name; a metric of the cohort has none
    features: Sequence[str] = ("*",)  # patterns
    for_ms: int = 0
    significant: bool = True

    def limit(self, tier: str) -> str:
        """Spell the tier's threshold as a config would. Return "" if the tier has none."""
        if (threshold := self.thresholds.get(tier)) is None:
            return ""
        kinds = {rank: kind for kind, rank in METRICS[self.metric].kind_ranks.items()}
        return kinds.get(threshold, f"{threshold:g}")


@dataclass(frozen=True)
class RuleLimits:
    """What the rules ask of one metric in one scope."""

    thresholds: Floats  # (tiers, features); NaN where there is none
    significant: Mask  # (features,)
    for_ms: Ints  # (features,)
    rule: Ints  # (features,): the position of the rule that won, or NO_RULE


LimitsByMetric = Mapping[str, RuleLimits]


@dataclass(frozen=True)
class Rulebook:
    """A model's rules, compiled into arrays of thresholds."""

    tiers: Sequence[str]  # mildest first
    rules: Sequence[Rule]
    limits: Mapping[str, LimitsByMetric]  # by the name of each rolling window that has a rule
    period_limits: LimitsByMetric
    cohort_limits: LimitsByMetric  # under the score's row

    def limits_for(self, scope: RollingWindow | Period) -> LimitsByMetric:
        return self.period_limits if isinstance(scope, Period) else self.limits.get(scope.name, {})


def long_windows(windows: Sequence[RollingWindow]) -> Sequence[RollingWindow]:
    """Return the windows of a day or more, or else the longest. They come shortest first.

    Night and day even out over them, so drift is judged there. The first is the main window.
    """
    return [each for each in windows if each.length_ms >= DAY] or windows[-1:]


def default_rules(windows: Sequence[RollingWindow]) -> list[Rule]:
    """Watch for faults in the shortest window, and for drift in the long ones."""
    shortest, long = [windows[0].name], [each.name for each in long_windows(windows)]
    ranks = METRICS["diagnosis"].kind_ranks
    return [
        Rule("recent_fault", {"warning": 0.25, "critical": 1.0}, shortest),
        Rule("missing_shift", {"warning": 0.05, "critical": 0.20}, shortest),
        Rule("unseen_ratio", {"warning": 0.05}, shortest),
        Rule("recent_psi", {"info": 0.25}, shortest),
        Rule("psi", {"warning": 0.10, "critical": 0.25}, long),
        Rule("tail_psi", {"warning": 0.25}, long),
        Rule("ks", {"info": 0.10}, long),
        Rule("mean_shift", {"info": 0.2}, long),
        Rule("prediction_shift", {"warning": 0.2, "critical": 0.5}, long),
        Rule("bad_rate_excess", {"warning": 0.2, "critical": 0.5}),
        Rule("auc_drop", {"warning": 0.03, "critical": 0.05}),
        Rule("diagnosis", {"warning": ranks["prior"], "critical": ranks["concept"]}),
    ]


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def features_with(reference: CompiledBaseline, spec: MetricSpec) -> dict[str, int]:
    """Return the features that have a metric, with their rows. Excluded ones are among them."""
    layout = reference.layout
    score = [] if reference.score_row is None else [reference.score_row]
    match spec.subject:
        case Subject.EVERY_FEATURE:
            rows = list(range(len(layout.features)))
        case Subject.NUMERIC_FEATURES:
            rows = layout.numeric_rows.tolist()
        case Subject.CATEGORICAL_FEATURES:
            rows = layout.categorical_rows.tolist()
        case Subject.SCORECARD_FEATURES:
            rows = np.flatnonzero(np.isfinite(layout.points).any(axis=1)).tolist()
        case Subject.SCORE:
            rows = score
        case Subject.COHORT:
            rows = score if reference.baseline.label else []
        case _:
            assert_never(spec.subject)
    return {layout.features[row].name: row for row in rows}


def compile_rules(
    reference: CompiledBaseline,
    tiers: Sequence[str],
    rules: Sequence[Rule],
    windows: Sequence[RollingWindow],
) -> Rulebook:
    """Compile the rules. For each metric, feature and window, the last that matches wins whole."""
    by_window = {
        window.name: _limits(reference, tiers, rules, [window.name in r.windows for r in rules])
        for window in windows
    }
    on_outcomes = [METRICS[rule.metric].subject is Subject.COHORT for rule in rules]

    # A period takes each metric's rule from the main window, or else the shortest that has one.
    period_limits: dict[str, RuleLimits] = {}
    for window in reversed([long_windows(windows)[0], *windows]):
        own = by_window[window.name].items()
        period_limits |= {metric: each for metric, each in own if not METRICS[metric].scan_of}
    return Rulebook(
        tiers=tiers,
        rules=rules,
        limits={name: limits for name, limits in by_window.items() if limits},
        period_limits=period_limits,
        cohort_limits=_limits(reference, tiers, rules, on_outcomes),
    )


def _limits(
    reference: CompiledBaseline, tiers: Sequence[str], rules: Sequence[Rule], applies: list[bool]
) -> LimitsByMetric:
    """Compile the rules that apply to one scope. Metrics without a threshold are left out."""
    winners: dict[str, Ints] = {}
    for number in np.flatnonzero(applies).tolist():
        rule, spec = rules[number], METRICS[rules[number].metric]
        rows = [
            row
            for name, row in features_with(reference, spec).items()
            # The model's own metrics are watched even if the score is excluded as a feature.
            if (name in reference.reported or not spec.of_features)
            and any(matches(name, pattern) for pattern in rule.features)
        ]
        winners.setdefault(rule.metric, np.full(len(reference.rows), NO_RULE))[rows] = number

    padded = [*rules, Rule("", {})]  # NO_RULE indexes this last one, which has no threshold
    thresholds = np.array([[r.thresholds.get(tier, np.nan) for r in padded] for tier in tiers])
    significant = np.array([rule.significant for rule in padded])
    for_ms = np.array([rule.for_ms for rule in padded])
    return {
        metric: RuleLimits(thresholds[:, won], significant[won], for_ms[won], won)
        for metric, won in winners.items()
        if not np.isnan(thresholds[:, won]).all()
    }
