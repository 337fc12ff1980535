"""Which kinds of drift there are, on what evidence, and what to do. Several can hold at once.

A shifted book moves the bad rate and the AUC by itself. So the cohort is judged against what the
baseline expects of its mix of scores, and never against the baseline's own figures.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamdrift.core.alerts.evidence import Evidence, fault_shares, weigh, while_faulty
from streamdrift.core.alerts.findings import candidates
from streamdrift.core.alerts.rules import FINDINGS, KIND_OF, TIERS, compile_rules, default_rules
from streamdrift.core.drift.reference import Reference
from streamdrift.core.drift.significance import MOST_LOOKS, alpha
from streamdrift.core.drift.window import Window
from streamdrift.core.outcomes.cohort import FEWEST_FOR_RESIDUALS, Cohort
from streamdrift.core.times import DAY, HOUR
from streamdrift.errors import listing

DIAGNOSES = ("data_fault", "covariate", "prior", "concept", "undetermined")
WIDEST_DOUBT = 0.4  # in log-odds: a prior shift this large must be ruled out to call it none
MOST_NAMED = 5


@dataclass(frozen=True)
class Diagnosis:
    kinds: tuple[str, ...]  # in the order of DIAGNOSES; none means that the model holds
    evidence: tuple[str, ...]
    action: str


def diagnose(
    reference: Reference, cohort: Cohort | None, shortest: Window, long: Sequence[Window]
) -> Diagnosis:
    """Faults and shifts come from the windows, by the default rules. A period is both of them."""
    broken, shifted = _features_affected(reference, shortest, long)
    evidence = {kind: describe(reference, cohort, kind) for kind in FINDINGS} if cohort else {}
    found = any(evidence.values())
    if broken:
        names = listing(broken, MOST_NAMED)
        evidence["data_fault"] = [f"Missing, invalid or unknown values have changed in {names}."]
    if shifted:
        names = listing(shifted, MOST_NAMED)
        evidence["covariate"] = [
            f"The distribution has moved in {names}: PSI up to {max(shifted.values()):.2f}."
        ]
    if cohort and cohort.suspect:
        evidence["data_fault"] = [*evidence.get("data_fault", ()), str(cohort.untested)]
    elif cohort is None or cohort.untested:
        evidence["undetermined"] = [str(cohort.untested) if cohort else "No outcome has matured."]
    elif not found and not (doubt := _largest_plausible(cohort)) <= WIDEST_DOUBT:
        evidence["undetermined"] = [
            "The outcomes show no change, but are too few to rule one out"
            + (f": the odds may have moved by {math.expm1(doubt):.0%}." if doubt > 0 else ".")
        ]

    kinds = tuple(kind for kind in DIAGNOSES if evidence.get(kind))
    lines = [line for kind in kinds for line in evidence[kind]]
    if cohort and not cohort.untested:
        lines += _context(reference, cohort)
    return Diagnosis(kinds, tuple(lines), _action(reference, cohort, kinds))


def _features_affected(
    reference: Reference, shortest: Window, long: Sequence[Window]
) -> tuple[list[str], dict[str, float]]:
    """Those with a fault, and the PSI of those that have shifted, worst first."""
    rules = default_rules({"shortest": HOUR, "long": DAY})
    limits = compile_rules(reference, TIERS, rules).limits
    level = alpha(max(len(reference.reported), 1), MOST_LOOKS if shortest.timeline else 1)

    def weighed(window: Window, role: str, metric: str) -> Evidence:
        return weigh(reference, window, metric, limits[role][metric], level)

    broken, psi = np.zeros(len(reference.rows), dtype=bool), np.zeros(len(reference.rows))
    for metric in limits.get("shortest", {}):
        if KIND_OF[metric] == "data_fault":
            broken |= weighed(shortest, "shortest", metric).met.any(axis=0)
    for window in long if reference.reported else ():
        evidence, faulty = weighed(window, "long", "psi"), fault_shares(reference, window) > 0.5
        if window is not shortest:
            evidence = while_faulty(evidence, faulty, reference, shortest)
        broken |= evidence.met.any(axis=0) & faulty
        psi = np.maximum(psi, np.where(evidence.met.any(axis=0) & ~faulty, evidence.values, 0))
    worst = sorted(reference.reported.items(), key=lambda feature: -psi[feature[1]])
    return (
        [name for name, row in worst if broken[row]],
        {name: float(psi[row]) for name, row in worst if psi[row]},
    )


def _largest_plausible(cohort: Cohort) -> float:
    level = cohort.effects["intercept_shift"]
    return abs(level.size) + 2 * level.error


def describe(reference: Reference, cohort: Cohort, kind: str) -> list[str]:
    """What was found of prior or of concept drift, if anything."""
    found = [each for each in candidates(cohort) if each.found and each.kind == kind]
    sizes = {each.metric: each.size for each in reversed(found)}
    lines = []
    if (level := sizes.get("intercept_shift")) is not None:
        odds = math.exp(level)
        lines.append(f"At the same score, the odds of default are {odds:.2f} times what they were.")
    if (slope := sizes.get("slope_shift")) is not None:
        way = "rises" if slope > -1 else "no longer rises but falls"
        lines.append(f"Risk {way} with the score, {abs(1 + slope):.0%} as steeply as before.")
    if names := [reference.grid.features[each.row].name for each in found if each.row is not None]:
        lines.append(
            f"At the same score, risk now depends differently on {listing(names, MOST_NAMED)}: "
            f"by up to {sizes['residual_shift']:.2f} in log-odds."
        )
    return lines


def _context(reference: Reference, cohort: Cohort) -> list[str]:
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
    elif figures["bad_loans"] < FEWEST_FOR_RESIDUALS:
        lines.append(f"{unchecked}: that takes {FEWEST_FOR_RESIDUALS} bad loans.")
    return lines


def _action(reference: Reference, cohort: Cohort | None, kinds: Sequence[str]) -> str:
    """The one that comes first: each of these makes those after it pointless for now."""
    if "data_fault" in kinds:
        return "Mend the feed first. Judge the model once its inputs are sound."
    if "concept" in kinds:
        return "Retrain the model. Moving the cut-off or the intercept cannot mend this."
    if "prior" in kinds and cohort:
        shift = cohort.overall["intercept_shift"]
        return f"Recalibrate: add {shift:+.2f} to the log-odds of default, and review the cut-offs."
    if "covariate" in kinds:
        holds = "" if "undetermined" in kinds else "Outcomes so far are as expected. "
        return f"{holds}Review the features named, and reweight or retrain if the shift lasts."
    if "undetermined" not in kinds:
        return "None. The model performs as expected."
    if reference.yardstick is None:
        return "Make the baseline with --score and --label."
    return "Wait for more outcomes, or judge a longer period."
