"""Compute a cohort's performance, and the performance to expect of its mix of scores."""

import math

import numpy as np

from streamdrift.core.baseline.score_bands import ExpectedBadRate, ScoreBands
from streamdrift.core.outcomes.sample import LabelledSample
from streamdrift.core.schema.baseline import Direction
from streamdrift.core.stats import ranking
from streamdrift.core.stats.distribution import psi_by_bin, undefined_is_nan
from streamdrift.core.values.arrays import Floats, Ints

FIGURES = ("bad_rate", "auc", "gini", "ks", "brier", "mean_residual")


@undefined_is_nan
def figures(
    score_bands: ScoreBands | None,
    higher_is: Direction | None,
    cells: Ints | Floats,
    sums: Floats,
    squares: float,
) -> dict[str, float]:
    """Compute each of FIGURES. One that does not apply to this kind of score is NaN.

    `cells` holds counts and `sums` the sums of their scores. Both have shape (2, cells), with the
    good loans first. `squares` is the sum of all squared scores.
    """
    values = dict.fromkeys(FIGURES, math.nan) | {"bad_rate": float(cells[1].sum() / cells.sum())}
    if score_bands is None:
        return values
    good, bad = score_bands.ranked(cells, higher_is)
    area = ranking.auc(good, bad)
    values |= {"auc": area, "gini": 2 * area - 1, "ks": ranking.ks(good, bad)}
    if score_bands.is_probability and higher_is:
        # The score is the chance of one outcome: the bad one, or the good one.
        side, sign = (1, 1) if higher_is == "bad" else (0, -1)
        rows, hits = good.sum() + bad.sum(), (good, bad)[side].sum()
        values["brier"] = float(np.maximum(squares - 2 * sums[side].sum() + hits, 0) / rows)
        values["mean_residual"] = float(sign * (hits - sums.sum()) / rows)
    return values


def expected_figures(expectation: ExpectedBadRate, cohort: LabelledSample) -> dict[str, float]:
    """Compute the figures that the cohort would have with the baseline's bad rate at each score."""
    cells, sums = (expectation.split(each.sum(axis=0)) for each in (cohort.cells, cohort.sums))
    return figures(expectation.score_bands, expectation.higher_is, cells, sums, cohort.squares)


@undefined_is_nan
def standard_errors(
    expectation: ExpectedBadRate, cohort: LabelledSample, baseline: LabelledSample
) -> tuple[float, float]:
    """Return the standard errors of `bad_rate_excess` and `auc_drop` if the model still holds.

    The baseline is a sample too, so its variance is added to the cohort's.
    """
    rows = cohort.cells.sum(axis=0)
    expected = expectation.split(rows)
    # By cell, the variance of the number of bad loans, and that of the number expected.
    own = rows * expectation.variances / cohort.weight
    base_loans = np.maximum(expectation.rows, 1) * baseline.weight
    inherited = rows**2 * expectation.variances / base_loans
    excess = np.sqrt((own + inherited).sum()) / expected[1].sum()

    observed, expected, own, inherited = (
        expectation.score_bands.ranked(each, expectation.higher_is)
        for each in (cohort.cells, expected, own, inherited)
    )
    influence = np.subtract(*ranking.auc_influence(*expected)) ** 2
    # With fewer bad loans than expected, the AUC is less sure than the expectation implies.
    own_variance = np.maximum(influence @ own, ranking.auc_variance(*observed) / cohort.weight)
    return float(excess), float(np.sqrt(own_variance + influence @ inherited))


def information_value(sample: LabelledSample) -> Floats:
    """Return each feature's information value, which is the PSI between bad and good loans."""
    value: Floats = psi_by_bin(sample.bins[1], sample.bins[0]).sum(axis=1)
    return value
