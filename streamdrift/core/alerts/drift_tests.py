"""The tests for prior and concept drift, each with the size and significance it must reach."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from streamdrift.core.outcomes.cohort import Cohort

MIN_SHIFT = 0.15  # in log-odds, or as a share of the slope
THREE_ERRORS = float(2 * special.ndtr(-3))
RESIDUAL_ALPHA = 0.002  # over all features


@dataclass(frozen=True)
class DriftTest:
    """The result of one test on a cohort's outcomes, with the level that it must reach."""

    kind: str
    metric: str
    row: int | None  # of the feature, for a residual shift
    size: float
    pvalue: float  # allowing for the number of features tried
    alpha: float

    @property
    def found(self) -> bool:
        return abs(self.size) > MIN_SHIFT and self.pvalue < self.alpha


def drift_tests(cohort: Cohort) -> list[DriftTest]:
    """List every test that the cohort is large enough for, whether or not it finds drift."""
    listed = [
        DriftTest(kind, metric, None, effect.size, effect.pvalue, THREE_ERRORS / cohort.evaluations)
        for kind, metric in (("prior", "intercept_shift"), ("concept", "slope_shift"))
        if (effect := cohort.effects.get(metric)) and not np.isnan(effect.size)
    ]
    sizes, pvalues = cohort.by_feature["residual_shift"], cohort.by_feature["residual_pvalue"]
    rows = sorted(np.flatnonzero(~np.isnan(pvalues)).tolist(), key=lambda row: -sizes[row])
    alpha = RESIDUAL_ALPHA / cohort.evaluations
    for row in rows:
        size, pvalue = float(sizes[row]), float(pvalues[row]) * len(rows)
        listed.append(DriftTest("concept", "residual_shift", row, size, pvalue, alpha))
    return listed
