"""A cohort's figures, beside the baseline's and those to expect of its mix of scores."""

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
    sq: float,
) -> dict[str, float]:
    """Each of FIGURES, from good and bad counts, sums of scores, and the total of their squares."""
    found = dict.fromkeys(FIGURES, math.nan) | {"bad_rate": float(cells[1].sum() / cells.sum())}
    if score_bands is None:
        return found
    good, bad = score_bands.ranked(cells, higher_is)
    area = ranking.auc(good, bad)
    found |= {"auc": area, "gini": 2 * area - 1, "ks": ranking.ks(good, bad)}
    if score_bands.is_probability and higher_is:
        # The score is the chance of one outcome: the bad one, or the good one.
        side, sign = (1, 1) if higher_is == "bad" else (0, -1)
        rows, hits = good.sum() + bad.sum(), (good, bad)[side].sum()
        found["brier"] = float(np.maximum(sq - 2 * sums[side].sum() + hits, 0) / rows)
        found["mean_residual"] = float(sign * (hits - sums.sum()) / rows)
    return found


def expected_figures(expectation: ExpectedBadRate, now: LabelledSample) -> dict[str, float]:
    cells, sums = (expectation.split(each.sum(axis=0)) for each in (now.cells, now.sums))
    return figures(expectation.score_bands, expectation.higher_is, cells, sums, now.squares)


@undefined_is_nan
def standard_errors(
    expectation: ExpectedBadRate, now: LabelledSample, then: LabelledSample
) -> tuple[float, float]:
    """Of `bad_rate_excess` and `auc_drop` if the model holds. The baseline is a sample too."""
    rows = now.cells.sum(axis=0)
    expected = expectation.split(rows)
    # The variance of a cell's bad loans, and that of the number expected of it.
    own = rows * expectation.variances / now.weight
    borrowed = rows**2 * expectation.variances / (np.maximum(expectation.rows, 1) * then.weight)
    excess = np.sqrt((own + borrowed).sum()) / expected[1].sum()

    observed, expected, (own, borrowed) = (
        expectation.score_bands.ranked(each, expectation.higher_is)
        for each in (now.cells, expected, np.array([own, borrowed]))
    )
    moves = np.subtract(*ranking.auc_influence(*expected)) ** 2
    # With fewer bad loans than expected, the AUC is less sure than the expectation implies.
    cohort = np.maximum(moves @ own, ranking.auc_variance(*observed) / now.weight)
    return float(excess), float(np.sqrt(cohort + moves @ borrowed))


def information_value(sample: LabelledSample) -> Floats:
    """By feature: the PSI between its bad and its good loans."""
    value: Floats = psi_by_bin(sample.bins[1], sample.bins[0]).sum(axis=1)
    return value
