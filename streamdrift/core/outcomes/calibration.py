"""Whether each score band has the bad rate that was predicted for it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from streamdrift.core.baseline.score_bands import ScoreBands, band_rates
from streamdrift.core.outcomes.sample import LabelledSample
from streamdrift.core.schema.baseline import Direction
from streamdrift.core.stats.distribution import undefined_is_nan
from streamdrift.core.values.arrays import Floats

_SUREST = 1e-6  # a stated probability of 0 or 1 would make one surprise infinitely significant


@dataclass(frozen=True)
class Band:
    """The p-values are one-sided: small where there are more bad loans than predicted."""

    label: str
    count: int
    bad: int
    bad_rate: float
    baseline_bad_rate: float
    predicted_bad_rate: float  # the mean probability or, for points, the baseline's bad rate
    jeffreys_pvalue: float
    binomial_pvalue: float


def jeffreys_pvalue(rows: Floats, bad: Floats, predicted: Floats) -> Floats:
    return special.betainc(bad + 0.5, rows - bad + 0.5, predicted)


def binomial_pvalue(rows: Floats, bad: Floats, predicted: Floats) -> Floats:
    """The chance of that many bad loans or more, in a form that takes scaled counts."""
    tail = special.betainc(bad, rows - bad + 1, predicted)
    return np.where((bad == 0) & (rows > 0) & ~np.isnan(predicted), 1.0, tail)


def hosmer_lemeshow(rows: Floats, bad: Floats, predicted: Floats) -> tuple[float, float]:
    """With a degree of freedom for each band, since nothing was fitted to these loans."""
    terms = (bad - rows * predicted) ** 2 / (rows * predicted * (1 - predicted))
    if not (used := np.isfinite(terms)).any():
        return np.nan, np.nan
    return float(terms[used].sum()), float(special.chdtrc(used.sum(), terms[used].sum()))


@undefined_is_nan
def calibrate(
    score_bands: ScoreBands,
    higher_is: Direction | None,
    now: LabelledSample,
    then: LabelledSample | None,
) -> tuple[tuple[Band, ...], tuple[float, float]]:
    """The bands that hold loans, safest first, and the Hosmer-Lemeshow statistic and p-value."""
    good, bad = score_bands.by_band(now.cells)[:, :-1]
    good_then, bad_then = (
        score_bands.by_band(then.cells)[:, :-1] if then else np.zeros((2, bad.size))
    )
    rows, rows_then, weight = good + bad, good_then + bad_then, np.full(bad.size, now.weight)
    if score_bands.is_probability and higher_is:
        mean = score_bands.by_band(now.sums.sum(axis=0))[:-1] / rows
        predicted = mean if higher_is == "bad" else 1 - mean
    else:
        predicted = np.where(rows_then > 0, band_rates(bad_then, rows_then), np.nan)
        if then:  # a prediction that is itself a sample makes the evidence weaker
            weight = 1 / (1 / now.weight + rows / (rows_then * then.weight))
    tested = rows * weight, bad * weight, predicted.clip(_SUREST, 1 - _SUREST)
    columns = (bad / rows, bad_then / rows_then, predicted)
    table = np.array([*columns, jeffreys_pvalue(*tested), binomial_pvalue(*tested)]).T.tolist()
    order = np.flatnonzero(rows)[:: -1 if higher_is == "good" else 1].tolist()
    bands = (Band(score_bands.labels[at], int(rows[at]), int(bad[at]), *table[at]) for at in order)
    return tuple(bands), hosmer_lemeshow(*tested)
