"""Test whether each score band has the bad rate that was predicted for it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from streamdrift.core.baseline.score_bands import ScoreBands, band_rates
from streamdrift.core.outcomes.sample import LabelledSample
from streamdrift.core.schema.baseline import Direction
from streamdrift.core.stats.distribution import undefined_is_nan
from streamdrift.core.values.arrays import Floats

_MIN_PROBABILITY = 1e-6  # a stated 0 or 1 would make one surprise infinitely significant


@dataclass(frozen=True)
class Band:
    """One score band. Its p-values are one-sided: small where more loans are bad than predicted."""

    label: str
    count: int
    bad: int
    bad_rate: float
    baseline_bad_rate: float
    predicted_bad_rate: float  # the mean probability or, for points, the baseline's bad rate
    jeffreys_pvalue: float
    binomial_pvalue: float


def jeffreys_pvalue(rows: Floats, bad: Floats, predicted: Floats) -> Floats:
    """Return the chance, under Jeffreys' prior, that the true bad rate is below `predicted`."""
    return special.betainc(bad + 0.5, rows - bad + 0.5, predicted)


def binomial_pvalue(rows: Floats, bad: Floats, predicted: Floats) -> Floats:
    """Return the chance of that many bad loans or more, in a form that takes scaled counts."""
    tail = special.betainc(bad, rows - bad + 1, predicted)
    return np.where((bad == 0) & (rows > 0) & ~np.isnan(predicted), 1.0, tail)


def hosmer_lemeshow(rows: Floats, bad: Floats, predicted: Floats) -> tuple[float, float]:
    """Return the statistic and its p-value, from arrays of shape (bands,).

    Each band is a degree of freedom, since nothing was fitted to these loans.
    """
    terms = (bad - rows * predicted) ** 2 / (rows * predicted * (1 - predicted))
    used = np.isfinite(terms)
    if not used.any():
        return np.nan, np.nan
    return float(terms[used].sum()), float(special.chdtrc(used.sum(), terms[used].sum()))


@undefined_is_nan
def calibrate(
    score_bands: ScoreBands,
    higher_is: Direction | None,
    cohort: LabelledSample,
    baseline: LabelledSample | None,
) -> tuple[tuple[Band, ...], tuple[float, float]]:
    """Return the bands that hold loans, safest first, and the result of `hosmer_lemeshow`."""
    good, bad = score_bands.by_band(cohort.cells)[:, :-1]
    rows = good + bad
    base_good, base_bad = np.zeros((2, bad.size))
    if baseline:
        base_good, base_bad = score_bands.by_band(baseline.cells)[:, :-1]
    base_rows, weight = base_good + base_bad, np.full(bad.size, cohort.weight)
    if score_bands.is_probability and higher_is:
        mean = score_bands.by_band(cohort.sums.sum(axis=0))[:-1] / rows
        predicted = mean if higher_is == "bad" else 1 - mean
    else:
        predicted = np.where(base_rows > 0, band_rates(base_bad, base_rows), np.nan)
        if baseline:  # a prediction that is itself a sample makes the evidence weaker
            weight = 1 / (1 / cohort.weight + rows / (base_rows * baseline.weight))
    tested = rows * weight, bad * weight, predicted.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
    columns = (bad / rows, base_bad / base_rows, predicted)
    table = np.array([*columns, jeffreys_pvalue(*tested), binomial_pvalue(*tested)]).T.tolist()
    order = np.flatnonzero(rows).tolist()
    if higher_is == "good":
        order.reverse()
    bands = (Band(score_bands.labels[at], int(rows[at]), int(bad[at]), *table[at]) for at in order)
    return tuple(bands), hosmer_lemeshow(*tested)
