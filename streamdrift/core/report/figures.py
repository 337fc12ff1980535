"""Plain figures for the outputs. They go by their metrics' names, and are None where undefined."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.outcomes.cohort import Cohort

Figures = dict[str, float | None]

_PERFORMANCE = (
    ("bad_rate", "Bad rate", ".2%"),
    ("auc", "AUC", ".3f"),
    ("gini", "Gini", ".3f"),
    ("ks", "Good/bad KS", ".3f"),
    ("brier", "Brier score", ".4f"),
    ("mean_residual", "Mean residual", "+z.4f"),
)


class BinFigures(NamedTuple):
    """One bin's counts in the baseline and in a window, and its term of the PSI."""

    label: str
    baseline_count: int
    count: int  # type: ignore[assignment]
    psi: float | None


class PerformanceRow(NamedTuple):
    """One line of a cohort's table of performance."""

    title: str
    format: str
    observed: float | None
    expected: float | None
    baseline: float | None


def defined(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _all_defined(values: Mapping[str, float]) -> Figures:
    return {name: defined(value) for name, value in values.items()}


def window_figures(window: MeasuredWindow) -> Figures:
    return _all_defined(window.overall) | {"window_partial": window.extent.partial}


def cohort_figures(cohort: Cohort) -> Figures:
    return _all_defined(cohort.overall)


def band_figures(cohort: Cohort) -> list[dict[str, Any]]:
    return [
        {key: value if key == "label" else defined(value) for key, value in asdict(band).items()}
        for band in cohort.bands
    ]


def performance_rows(cohort: Cohort) -> list[PerformanceRow]:
    """List each figure that the cohort has, beside its expectation and the baseline's."""
    figures, sides = cohort_figures(cohort), ("cohort", "cohort_expected", "baseline")
    return [
        PerformanceRow(title, form, *(figures[f"{side}_{name}"] for side in sides))
        for name, title, form in _PERFORMANCE
        if figures[f"cohort_{name}"] is not None
    ]
