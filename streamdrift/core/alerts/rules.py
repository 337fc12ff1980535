"""Alert rules: the defaults, and which rule governs each metric, feature and window."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.scans import SCANS
from streamdrift.core.drift.window import PREDICTION
from streamdrift.core.values.arrays import Floats, Ints, Mask
from streamdrift.core.values.times import DAY

TIERS = ("info", "warning", "critical")
MILD_TIER = "info"  # the one tier that needs no action
KINDS = ("data_fault", "covariate", "prediction", "prior", "concept")

COHORT = "cohort"  # the window, for rules on matured outcomes
COHORT_METRICS = {"bad_rate_excess": "prior", "auc_drop": "concept", "diagnosis": "concept"}
# A `diagnosis` rule's threshold is one of these, and is met by that finding or a graver one.
FINDINGS = {"prior": 1.0, "concept": 2.0}

# The metrics that a rule can watch.
KIND_OF = {
    **dict.fromkeys(
        ["recent_fault", "missing_shift", "missing_ratio", "invalid_ratio", "unseen_ratio"],
        "data_fault",
    ),
    **dict.fromkeys(
        ["psi", "tail_psi", "recent_psi", "ks", "ks_pvalue", "chi2_pvalue", "wasserstein"],
        "covariate",
    ),
    **dict.fromkeys(["mean_shift", "mean", "median", "stddev", "points_shift"], "covariate"),
    **dict.fromkeys(PREDICTION, "prediction"),
    **COHORT_METRICS,
}
_OF_THE_MODEL = (*PREDICTION, *COHORT_METRICS)  # kept under the score, even if that is excluded


@dataclass(frozen=True)
class Rule:
    metric: str
    thresholds: Mapping[str, float]  # by tier; none turns the metric off
    windows: Sequence[str]
    features: Sequence[str] = ("*",)
    for_ms: int = 0
    significant: bool = True

    def limit(self, tier: str) -> str:
        """The tier's threshold as a config would give it, or nothing."""
        if (threshold := self.thresholds.get(tier)) is None:
            return ""
        names = {rank: kind for kind, rank in FINDINGS.items() if self.metric == "diagnosis"}
        return names.get(threshold, f"{threshold:g}")


def long_windows(windows_ms: Mapping[str, int]) -> list[str]:
    """Those of a day or more, over which night and day even out; failing that, the longest."""
    shortest_long = min(DAY, max(windows_ms.values()))
    return [name for name, length in windows_ms.items() if length >= shortest_long]


def default_rules(windows_ms: Mapping[str, int]) -> list[Rule]:
    shortest, long = [min(windows_ms, key=windows_ms.__getitem__)], long_windows(windows_ms)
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
        Rule("bad_rate_excess", {"warning": 0.2, "critical": 0.5}, [COHORT]),
        Rule("auc_drop", {"warning": 0.03, "critical": 0.05}, [COHORT]),
        Rule(
            "diagnosis", {"warning": FINDINGS["prior"], "critical": FINDINGS["concept"]}, [COHORT]
        ),
    ]


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def watchable(reference: CompiledBaseline, metric: str) -> dict[str, int]:
    """The features that have this metric, with their rows. Excluded ones are among them."""
    layout = reference.layout
    if metric in COHORT_METRICS and reference.baseline.label is None:
        rows: list[int] = []
    elif metric in _OF_THE_MODEL:
        rows = [] if reference.score_row is None else [reference.score_row]
    elif metric == "points_shift":
        rows = np.flatnonzero(np.isfinite(layout.points).any(axis=1)).tolist()
    elif metric == "unseen_ratio":
        rows = layout.categorical_rows.tolist()
    elif KIND_OF[metric] == "data_fault" or metric in ("psi", "recent_psi", "chi2_pvalue"):
        rows = list(range(len(layout.features)))
    else:
        rows = layout.numeric_rows.tolist()
    return {layout.features[row].name: row for row in rows}


@dataclass(frozen=True)
class RuleLimits:
    """What the rules ask of one metric in one window. The last axis is features."""

    thresholds: Floats  # a row for each tier; NaN where there is none
    significant: Mask
    for_ms: Ints
    rule: Ints  # which rule won; -1 if none


@dataclass(frozen=True)
class Rulebook:
    tiers: Sequence[str]  # mildest first
    rules: Sequence[Rule]
    limits: Mapping[str, Mapping[str, RuleLimits]]  # by window, then metric


def for_periods(
    rulebook: Rulebook, windows_ms: Mapping[str, int], names: Sequence[str]
) -> Rulebook:
    """Each metric is ruled as in the main window or, failing that, the shortest that rules it."""
    preferred = [long_windows(windows_ms)[0], *windows_ms]
    limits = {
        metric: each
        for window in reversed(preferred)
        for metric, each in rulebook.limits.get(window, {}).items()
        if metric not in SCANS
    }
    of_cohorts = {COHORT: rulebook.limits.get(COHORT, {})}
    return replace(rulebook, limits=dict.fromkeys(names, limits) | of_cohorts)


def compile_rules(
    reference: CompiledBaseline, tiers: Sequence[str], rules: Sequence[Rule]
) -> Rulebook:
    """For each metric, feature and window, the last rule that matches wins whole."""
    winners: dict[tuple[str, str], Ints] = {}
    for number, rule in enumerate(rules):
        rows = [
            row
            for name, row in watchable(reference, rule.metric).items()
            if (name in reference.reported or rule.metric in _OF_THE_MODEL)
            and any(matches(name, pattern) for pattern in rule.features)
        ]
        for window in rule.windows:
            nobody = np.full(len(reference.layout.features), -1)
            winners.setdefault((window, rule.metric), nobody)[rows] = number

    padded = [*rules, Rule("", {}, ())]  # the last answers for -1
    thresholds = np.array([[r.thresholds.get(tier, np.nan) for r in padded] for tier in tiers])
    significant = np.array([rule.significant for rule in padded])
    for_ms = np.array([rule.for_ms for rule in padded])
    limits: dict[str, dict[str, RuleLimits]] = {}
    for (window, metric), won in winners.items():
        if not np.isnan(thresholds[:, won]).all():
            made = RuleLimits(thresholds[:, won], significant[won], for_ms[won], won)
            limits.setdefault(window, {})[metric] = made
    return Rulebook(tiers, rules, limits)
