"""Matured predictions, measured against the baseline and against what it expects of them."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.outcomes.calibration import Band, calibrate
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.outcomes.label_faults import label_fault
from streamdrift.core.outcomes.maturity import MaturedDay
from streamdrift.core.outcomes.performance import (
    FIGURES,
    expected_figures,
    figures,
    information_value,
    standard_errors,
)
from streamdrift.core.outcomes.predictions import BAD
from streamdrift.core.outcomes.sample import LabelledSample
from streamdrift.core.outcomes.shifts import EffectEstimate, level_and_slope, residual_shifts
from streamdrift.core.schema.baseline import Direction
from streamdrift.core.schema.scope import Period
from streamdrift.core.stats import ranking
from streamdrift.core.values.arrays import Floats

MIN_LOANS = 30  # good and bad each, on each side, before anything is tested
MIN_FOR_RESIDUALS = 400  # bad loans in the cohort
FULL_COVERAGE = 0.9


@dataclass(frozen=True)
class Cohort:
    """Measured outcomes. Figures go by their metrics' names, and are NaN where undefined."""

    extent: Period  # its name, and when its predictions were made
    days: tuple[MaturedDay, ...]  # those of a rolling cohort; none for a period
    outcomes: OutcomeCounts
    overall: Mapping[str, float]
    by_feature: Mapping[str, Floats]
    bands: tuple[Band, ...]  # safest first
    curves: Mapping[str, Floats]  # the ROC curve of the `cohort` and the `baseline`, if defined
    effects: Mapping[str, EffectEstimate]  # by metric; none until there are loans enough to test
    untested: str | None  # why there are no effects
    notes: tuple[str, ...]  # why figures are left out, and what to bear in mind
    suspect: bool  # whether it is untested because the labels look broken
    evaluations: int = 1  # how many evaluations share the significance level of its tests

    @property
    def name(self) -> str:
        return self.extent.name

    @property
    def start_ms(self) -> int | None:
        return self.extent.start_ms

    @property
    def end_ms(self) -> int | None:
        return self.extent.end_ms

    @property
    def rolling(self) -> bool:
        return bool(self.days)


def measure_cohort(
    reference: CompiledBaseline,
    extent: Period,
    outcomes: OutcomeCounts,
    days: tuple[MaturedDay, ...] = (),
    loans_per_row: Callable[[], float] = lambda: 1.0,
) -> Cohort:
    """Compute a cohort's performance and, if it has loans enough, test it against expectation.

    `loans_per_row` gives the share of distinct loans among its events, which is seldom needed.
    """
    score_bands, expectation = reference.score_bands, reference.expectation
    now, then = LabelledSample.of(outcomes), LabelledSample.of_baseline(reference)
    higher_is = reference.baseline.higher_is or _learned_direction(reference, now)
    scored = bool(score_bands and now.cells[:, score_bands.ordinary].any())
    sides = {
        "cohort": figures(score_bands, higher_is, now.cells, now.sums, now.squares),
        "cohort_expected": expected_figures(expectation, now) if expectation and scored else {},
        "baseline": figures(score_bands, higher_is, then.cells, then.sums, then.squares)
        if then
        else {},
    }
    good, bad, unlabelled, in_default = outcomes.outcome_codes.tolist()
    overall = {
        "labelled": good + bad,
        "unlabelled": unlabelled,
        "in_default": in_default,
        "bad": bad,
        "bad_loans": int(now.loans[1]),
        "label_coverage_ratio": _ratio(good + bad, good + bad + unlabelled),
        **{f"{side}_{f}": sides[side].get(f, math.nan) for f in FIGURES for side in sides},
    }
    excess = _ratio(overall["cohort_bad_rate"], overall["cohort_expected_bad_rate"]) - 1
    drop = overall["cohort_expected_auc"] - overall["cohort_auc"]

    nothing, undefined = np.full(len(reference.layout.features), np.nan), (math.nan, math.nan)
    bands, fit = calibrate(score_bands, higher_is, now, then) if score_bands else ((), undefined)
    curves, interval = {}, undefined
    for side, sample in (("cohort", now), ("baseline", then)):
        if score_bands and sample and not math.isnan(overall[f"{side}_auc"]):
            ranked = score_bands.ranked(sample.cells, higher_is)
            curves[side] = ranking.roc(*ranked[:, ranked.any(axis=0)])
            if sample is now:
                variance = ranking.auc_variance(*ranked) / now.weight
                interval = ranking.auc_interval(overall["cohort_auc"], variance)

    effects, residuals = {}, (nothing, nothing)
    suspicion = label_fault(outcomes, overall | {"bad_rate_excess": excess}, loans_per_row)
    untested = suspicion or _why_untested(reference, now, then, scored)
    if expectation and then and not untested:
        errors = standard_errors(expectation, now, then)
        level, slope = level_and_slope(expectation.score_bands, now, then)
        effects = {
            "bad_rate_excess": EffectEstimate.one_sided(excess, errors[0]),
            "auc_drop": EffectEstimate.one_sided(drop, errors[1]),
            "intercept_shift": level,
            "slope_shift": slope,
        }
        if then.banded_bins is not None and now.loans[1] >= MIN_FOR_RESIDUALS:
            tested = np.zeros(nothing.size, dtype=bool)
            tested[list(reference.reported.values())] = True
            tested[reference.score_row] = False
            residuals = tuple(
                np.where(tested, residual_shifts(expectation.score_bands, now, then), np.nan)
            )
    elif then and not suspicion and then.loans[BAD] < MIN_LOANS <= now.loans.sum() and scored:
        effects = {"bad_rate_excess": _gross_excess(now, then, overall["cohort_expected_bad_rate"])}
    overall |= {
        "cohort_auc_low": interval[0],
        "cohort_auc_high": interval[1],
        "bad_rate_excess": excess,
        "auc_drop": drop,
        "hosmer_lemeshow": fit[0],
        "hosmer_lemeshow_pvalue": fit[1],
        **{
            key: effects.get(key, EffectEstimate()).size
            for key in ("intercept_shift", "slope_shift")
        },
    }
    by_feature = {
        "information_value": information_value(now),
        "baseline_information_value": information_value(then) if then else nothing,
        "residual_shift": residuals[0],
        "residual_pvalue": residuals[1],
    }
    notes = tuple(_notes(reference, overall, higher_is))
    return Cohort(
        extent=extent,
        days=days,
        outcomes=outcomes,
        overall=overall,
        by_feature=by_feature,
        bands=bands,
        curves=curves,
        effects=effects,
        untested=untested,
        notes=notes,
        suspect=bool(suspicion),
    )


def _ratio(over: float, under: float) -> float:
    return over / under if under else math.nan


def _learned_direction(reference: CompiledBaseline, now: LabelledSample) -> Direction | None:
    area = (
        ranking.auc(*reference.score_bands.ranked(now.cells, "bad"))
        if reference.score_bands
        else math.nan
    )
    return None if math.isnan(area) else "bad" if area >= 0.5 else "good"


def _gross_excess(
    now: LabelledSample, then: LabelledSample, expected_rate: float
) -> EffectEstimate:
    """Test exactly whether the bad rate has more than doubled, for a baseline with few bad loans.

    Were it just doubled, each bad loan of the two samples would be the cohort's with a known
    chance. Asking for a doubling leaves room for how little such a baseline says about a new mix.
    """
    bad, usual = now.cells[BAD].sum() * now.weight, then.cells[BAD].sum() * then.weight
    expected = expected_rate * now.cells.sum() * now.weight
    chance = 2 * expected / (2 * expected + usual)
    pvalue = float(special.betainc(bad, usual + 1, chance)) if bad else 1.0
    return EffectEstimate(_ratio(bad, expected) - 1, math.nan, pvalue)


def _why_untested(
    reference: CompiledBaseline, now: LabelledSample, then: LabelledSample | None, scored: bool
) -> str | None:
    if reference.score_bands is None or then is None:
        lacks = "score" if then else "labels" if reference.score_bands else "score and no labels"
        return f"The baseline has no {lacks}, so there is no expectation to judge outcomes by."
    for whose, sample in (("baseline", then), ("cohort", now)):
        for kind, loans in zip(("bad", "good"), sample.loans.tolist()[::-1], strict=True):
            if loans < MIN_LOANS:
                return f"It takes {MIN_LOANS} {kind} loans to judge, and the {whose} has {loans}."
    return None if scored else "No labelled loan has a usable score."


def _notes(
    reference: CompiledBaseline, overall: Mapping[str, float], higher_is: Direction | None
) -> Iterator[str]:
    baseline, labelled, bad = reference.baseline, overall["labelled"], overall["bad"]
    if not labelled:
        yield "No prediction has an outcome yet."
    elif reference.score_bands is None:
        yield "There is no AUC or calibration: the baseline was made without --score."
    elif bad in (0, labelled):
        yield f"There is no AUC: every labelled loan is {'bad' if bad else 'good'}."
    elif math.isnan(overall["cohort_auc"]):
        yield "There is no AUC: it takes a good and a bad loan with a usable score."
    elif not reference.score_bands.is_probability:
        yield (
            "The score is not a probability, so there is no Brier score or mean residual, and "
            "bands are tested against the baseline's bad rates."
        )
    if baseline.label is None:
        yield "There is nothing to compare outcomes with: the baseline was made without --label."
    if higher_is and not baseline.higher_is:
        yield f"A higher score is read as {higher_is}, going by these outcomes. Set --higher-is."
    if labelled and (coverage := overall["label_coverage_ratio"]) < FULL_COVERAGE:
        yield (
            f"Only {coverage:.0%} of the predictions have an outcome. If bad loans are likelier "
            "to be reported than good ones, the bad rate reads too high."
        )
