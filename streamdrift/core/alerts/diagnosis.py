"""Name the kinds of drift, the evidence for each, and what to do. Several can hold at once.

A shifted portfolio moves the bad rate and the AUC by itself. So the cohort is judged against what
the baseline expects of its mix of scores, and never against the baseline's own figures.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from streamdrift.core.alerts.drift_tests import drift_tests
from streamdrift.core.alerts.state import Alert
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.cohort import MIN_FOR_RESIDUALS, MIN_LOANS, Cohort
from streamdrift.core.outcomes.sample import LabelledSample
from streamdrift.errors import listing

DIAGNOSES = ("data_fault", "covariate", "prior", "concept", "undetermined")
MAX_DOUBT = 0.4  # in log-odds: a prior shift this large must be ruled out to call it none
MAX_NAMED = 5


@dataclass(frozen=True)
class Diagnosis:
    """The kinds of drift that were found, the evidence in sentences, and what to do first."""

    kinds: tuple[str, ...]  # in the order of DIAGNOSES; none means that the model holds
    evidence: tuple[str, ...]
    action: str


def diagnose(
    reference: CompiledBaseline, cohort: Cohort | None, alerts: Sequence[Alert]
) -> Diagnosis:
    """Name the kinds of drift that these alerts and the cohort's outcomes show.

    Every alert that needs action puts its kind in the diagnosis, so the two never disagree.
    """
    standing = [alert for alert in alerts if alert.needs_action]
    evidence = {
        kind: _outcome_evidence(reference, cohort, kind, standing) for kind in ("prior", "concept")
    }
    found = any(evidence.values())
    if broken := [alert for alert in standing if alert.kind == "data_fault"]:
        evidence["data_fault"] = [
            f"Missing, invalid or unknown values have changed in {_features(broken)}."
        ]
    if shifted := [alert for alert in standing if alert.kind in ("covariate", "prediction")]:
        psi = [alert.value for alert in shifted if alert.metric == "psi"]
        size = f": PSI up to {max(psi):.2f}" if psi else ""
        evidence["covariate"] = [f"The distribution has moved in {_features(shifted)}{size}."]
    if cohort and cohort.suspect:
        evidence["data_fault"] = [*evidence.get("data_fault", ()), str(cohort.untested)]
    elif cohort is None or (cohort.untested and not (found and cohort.effects)):
        evidence["undetermined"] = [str(cohort.untested) if cohort else "No outcome has matured."]
    elif not found and not (doubt := _largest_plausible(cohort)) <= MAX_DOUBT:
        evidence["undetermined"] = [
            "The outcomes show no change, but are too few to rule one out"
            + (f": the odds may have moved by {math.expm1(doubt):.0%}." if doubt > 0 else ".")
        ]

    kinds = tuple(kind for kind in DIAGNOSES if evidence.get(kind))
    lines = [line for kind in kinds for line in evidence[kind]]
    if cohort and not cohort.untested:
        lines += _context(reference, cohort)
    return Diagnosis(kinds, tuple(lines), _action(reference, cohort, kinds))


def _features(alerts: Sequence[Alert]) -> str:
    return listing(dict.fromkeys(alert.feature for alert in alerts), MAX_NAMED)


def _outcome_evidence(
    reference: CompiledBaseline, cohort: Cohort | None, kind: str, alerts: Sequence[Alert]
) -> list[str]:
    """Say what the cohort shows of prior or concept drift, or else why such an alert stands."""
    found = _describe(reference, cohort, kind) if cohort else []
    return found or [explain_outcome(reference, cohort, a) for a in alerts if a.kind == kind]


def explain_outcome(reference: CompiledBaseline, cohort: Cohort | None, alert: Alert) -> str:
    """Say in whole sentences what an alert on a cohort rests on."""
    if alert.metric == "bad_rate_excess":
        return f"The bad rate is {alert.value:.0%} higher than these scores should give."
    if alert.metric == "auc_drop":
        return f"The AUC is {alert.value:.3f} lower than this mix of scores should give."
    found = _describe(reference, cohort, alert.kind) if cohort else []
    return " ".join(found) or "Earlier outcomes showed this, and the latest do not rule it out."


def _largest_plausible(cohort: Cohort) -> float:
    level = cohort.effects["intercept_shift"]
    return abs(level.size) + 2 * level.error


def _describe(reference: CompiledBaseline, cohort: Cohort, kind: str) -> list[str]:
    """Say what the tests found of prior or of concept drift, if anything."""
    found = [each for each in drift_tests(cohort) if each.found and each.kind == kind]
    sizes = {each.metric: each.size for each in reversed(found)}
    lines = []
    if (level := sizes.get("intercept_shift")) is not None:
        odds = math.exp(level)
        lines.append(f"At the same score, the odds of default are {odds:.2f} times what they were.")
    if (slope := sizes.get("slope_shift")) is not None:
        way = "rises" if slope > -1 else "no longer rises but falls"
        lines.append(f"Risk {way} with the score, {abs(1 + slope):.0%} as steeply as before.")
    if names := [
        reference.layout.features[each.row].name for each in found if each.row is not None
    ]:
        lines.append(
            f"At the same score, risk now depends differently on {listing(names, MAX_NAMED)}: "
            f"by up to {sizes['residual_shift']:.2f} in log-odds."
        )
    return lines


def _context(reference: CompiledBaseline, cohort: Cohort) -> list[str]:
    figures = cohort.overall
    lines = [
        f"The {words} is {figures[f'cohort_{name}']:{form}}, against "
        f"{figures[f'cohort_expected_{name}']:{form}} expected of this mix and "
        f"{figures[f'baseline_{name}']:{form}} at baseline."
        for name, words, form in (("bad_rate", "bad rate", ".2%"), ("auc", "AUC", ".3f"))
        if not math.isnan(figures[f"cohort_{name}"] + figures[f"cohort_expected_{name}"])
    ]
    unchecked = "Features were not checked for changes that the score cannot show"
    if reference.banded_bins is None:
        lines.append(f"{unchecked}: make the baseline again with this release.")
    elif figures["bad_loans"] < MIN_FOR_RESIDUALS:
        lines.append(f"{unchecked}: that takes {MIN_FOR_RESIDUALS} bad loans.")
    return lines


def outcome_action(cohort: Cohort | None, kinds: Collection[str]) -> str | None:
    """Say what to do about prior or concept drift. A new model also fixes the level of risk."""
    if "concept" in kinds:
        return "Retrain the model. Moving the cut-off or the intercept cannot fix this."
    if "prior" not in kinds:
        return None
    shift = cohort.overall["intercept_shift"] if cohort else math.nan
    change = "" if math.isnan(shift) else f": add {shift:+.2f} to the log-odds of default"
    return f"Recalibrate{change}, and review the cut-offs."


def _action(reference: CompiledBaseline, cohort: Cohort | None, kinds: Sequence[str]) -> str:
    """Choose the action that comes first. Each makes those after it pointless for now."""
    if cohort and cohort.suspect:
        return "Fix the labels or the horizon first. These outcomes say nothing about the model."
    if "data_fault" in kinds:
        return "Fix the feed first. Judge the model on loans that were scored on sound inputs."
    if action := outcome_action(cohort, kinds):
        return action
    if "covariate" in kinds:
        holds = "" if "undetermined" in kinds else "Outcomes so far are as expected. "
        return f"{holds}Review the features named, and reweight or retrain if the shift lasts."
    if "undetermined" not in kinds:
        return "None. The model performs as expected."
    if reference.expectation is None:
        return "Make the baseline with --score and --label."
    if (baseline := LabelledSample.of_baseline(reference)) and baseline.loans.min() < MIN_LOANS:
        return f"Make the baseline from data with at least {MIN_LOANS} bad and as many good loans."
    return "Wait for more outcomes, or judge a longer period."
