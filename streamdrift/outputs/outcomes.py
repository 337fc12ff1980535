"""A cohort's figures and words, for the gauges, the JSON, the page and the terminal."""

from dataclasses import asdict
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from streamdrift.core.alerts.appraisal import CohortResult, diagnose_model
from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.report.snapshot import Report
from streamdrift.outputs.figures import Figures, defined

DIAGNOSIS_NAMES = {
    "data_fault": "data fault",
    "covariate": "covariate shift",
    "prior": "prior shift",
    "concept": "concept drift",
    "undetermined": "undetermined",
}
_FIGURES = (
    ("bad_rate", "Bad rate", ".2%"),
    ("auc", "AUC", ".3f"),
    ("gini", "Gini", ".3f"),
    ("ks", "Good/bad KS", ".3f"),
    ("brier", "Brier score", ".4f"),
    ("mean_residual", "Mean residual", "+z.4f"),
)


class FigureComparison(NamedTuple):
    title: str
    form: str
    observed: float | None
    expected: float | None
    baseline: float | None


def cohort_figures(cohort: Cohort) -> Figures:
    return {name: defined(value) for name, value in cohort.overall.items()}


def cohort_feature_figures(result: Report, cohort: Cohort) -> dict[str, Figures]:
    return {
        name: {metric: defined(float(values[row])) for metric, values in cohort.by_feature.items()}
        for name, row in result.reference.reported.items()
    }


def band_figures(cohort: Cohort) -> list[dict[str, Any]]:
    return [
        {key: value if key == "label" else defined(value) for key, value in asdict(band).items()}
        for band in cohort.bands
    ]


def comparisons(cohort: Cohort) -> list[FigureComparison]:
    """Each figure that the cohort has, beside its expectation and the baseline's."""
    figures, sides = cohort_figures(cohort), ("cohort", "cohort_expected", "baseline")
    return [
        FigureComparison(title, form, *(figures[f"{side}_{name}"] for side in sides))
        for name, title, form in _FIGURES
        if figures[f"cohort_{name}"] is not None
    ]


def days(cohort: Cohort, zone: tzinfo) -> str:
    """When its predictions were made or, if that is not known, its name."""
    if cohort.start_ms is None or cohort.end_ms is None:
        return cohort.name
    ends = (cohort.start_ms, cohort.end_ms - 1)
    return " to ".join({f"{datetime.fromtimestamp(ms / 1000, zone):%Y-%m-%d}": 0 for ms in ends})


def cohort_result_of(result: Report, alert: Alert) -> CohortResult | None:
    """Find the cohort that an alert is about. A stored alert can outlive its cohort."""
    return next((each for each in result.cohort_results if alert in each.alerts), None)


def next_step(result: Report, cohort_result: CohortResult) -> str:
    """What to do about a cohort. A finding in it comes second to a feed that is broken now."""
    if any(alert.needs_action for alert in cohort_result.alerts):
        return diagnose_model(result.reference, cohort_result, result.alerts).action
    return cohort_result.diagnosis.action
