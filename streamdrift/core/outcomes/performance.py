"""A cohort's figures, beside the baseline's and those to expect of its mix of scores."""

import math

import numpy as np

from streamdrift.core.arrays import Floats, Ints
from streamdrift.core.baseline.schema import Direction
from streamdrift.core.drift.statistics import psi_by_bin, undefined_is_nan
from streamdrift.core.outcomes import ranking
from streamdrift.core.outcomes.sample import Sample
from streamdrift.core.outcomes.scale import Scale, Yardstick

FIGURES = ("bad_rate", "auc", "gini", "ks", "brier", "mean_residual")


@undefined_is_nan
def figures(
    scale: Scale | None, higher_is: Direction | None, cells: Ints | Floats, sums: Floats, sq: float
) -> dict[str, float]:
    """Each of FIGURES, from good and bad counts, sums of scores, and the total of their squares."""
    found = dict.fromkeys(FIGURES, math.nan) | {"bad_rate": float(cells[1].sum() / cells.sum())}
    if scale is None:
        return found
    good, bad = scale.ranked(cells, higher_is)
    area = ranking.auc(good, bad)
    found |= {"auc": area, "gini": 2 * area - 1, "ks": ranking.ks(good, bad)}
    if scale.is_probability and higher_is:
        # The score is the chance of one outcome: the bad one, or the good one.
        side, sign = (1, 1) if higher_is == "bad" else (0, -1)
        rows, hits = good.sum() + bad.sum(), (good, bad)[side].sum()
        found["brier"] = float(np.maximum(sq - 2 * sums[side].sum() + hits, 0) / rows)
        found["mean_residual"] = float(sign * (hits - sums.sum()) / rows)
    return found


def expected_figures(yardstick: Yardstick, now: Sample) -> dict[str, float]:
    cells, sums = (yardstick.split(each.sum(axis=0)) for each in (now.cells, now.sums))
    return figures(yardstick.scale, yardstick.higher_is, cells, sums, now.squares)


@undefined_is_nan
def standard_errors(yardstick: Yardstick, now: Sample, then: Sample) -> tuple[float, float]:
    """Of `bad_rate_excess` and `auc_drop` if the model holds. The baseline is a sample too."""
    rows = now.cells.sum(axis=0)
    expected = yardstick.split(rows)
    # The variance of a cell's bad loans, and that of the number expected of it.
    own = rows * yardstick.variances / now.weight
    borrowed = rows**2 * yardstick.variances / (np.maximum(yardstick.rows, 1) * then.weight)
    excess = np.sqrt((own + borrowed).sum()) / expected[1].sum()

    observed, expected, (own, borrowed) = (
        yardstick.scale.ranked(each, yardstick.higher_is)
        for each in (now.cells, expected, np.array([own, borrowed]))
    )
    moves = np.subtract(*ranking.auc_influence(*expected)) ** 2
    # With fewer bad loans than expected, the AUC is less sure than the expectation implies.
    cohort = np.maximum(moves @ own, ranking.auc_variance(*observed) / now.weight)
    return float(excess), float(np.sqrt(cohort + moves @ borrowed))


def information_value(sample: Sample) -> Floats:
    """By feature: the PSI between its bad and its good loans."""
    value: Floats = psi_by_bin(sample.bins[1], sample.bins[0]).sum(axis=1)
    return value
