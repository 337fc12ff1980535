"""Simulate a card portfolio with a behaviour score. A hidden level of stress ties its features."""

import numpy as np
import polars as pl
from scipy.special import expit, logit

CHANNELS = ("branch", "app", "broker", "partner")
_USUAL_MIX = np.array([0.35, 0.40, 0.15, 0.10])  # each channel's share
_SHIFTED_MIX = np.array([0.2, 0.3, 0.42, 0.08])
DEBT_WEIGHT = 1.9  # of utilisation, in the model's log-odds


def loans(
    rng: np.random.Generator, size: int, shift: float = 0.0, bureau_outage: float = 0.0
) -> pl.DataFrame:
    """Return `size` simulated loans, with their features and the model's PD.

    `shift`, from 0 to 1, brings in broker business that earns less and borrows more.
    `bureau_outage` is the share of loans whose bureau look-up fails.
    """
    mix = (1 - shift) * _USUAL_MIX + shift * _SHIFTED_MIX
    channel = rng.choice(len(CHANNELS), size, p=mix)
    stress = rng.normal(0.3 * (channel == CHANNELS.index("broker")), 1.0)

    income = np.exp(rng.normal(10.85 - 0.12 * stress - 0.16 * shift, 0.42)).round(-2)
    utilisation = expit(rng.normal(-0.7 + 0.7 * stress + 0.8 * shift, 0.9)).round(3)
    late = rng.random(size) < expit(-2.9 + stress + 0.3 * shift)
    days_past_due = np.where(late, np.minimum(rng.geometric(1 / 18, size), 180), 0)
    bureau_score = rng.normal(700 - 42 * stress, 38).clip(300, 850).round()
    months_on_book = rng.gamma(2.2, 14, size).astype(int) + 1
    no_bureau = rng.random(size) < 0.015 + bureau_outage

    # The model fills a missing bureau score with the average, so an outage flatters its PD.
    log_odds = (
        -4.5
        + DEBT_WEIGHT * utilisation
        + 0.45 * np.log1p(days_past_due)
        - 0.011 * np.where(no_bureau, 0, bureau_score - 700)
        - 0.5 * (np.log(income) - 10.85)
        - 0.004 * months_on_book
    )
    return pl.DataFrame(
        {
            "loan_id": np.char.add("L", rng.integers(10**8, 10**9, size).astype(str)),
            "income": income,
            "utilisation": utilisation,
            "days_past_due": days_past_due,
            "bureau_score": pl.Series(np.where(no_bureau, np.nan, bureau_score), nan_to_null=True),
            "months_on_book": months_on_book,
            "channel": np.array(CHANNELS)[channel],
            "pd": expit(log_odds).round(5),
        }
    )


def with_defaults(
    rng: np.random.Generator,
    scored: pl.DataFrame,
    downturn: float = 0.0,
    debt_weight: float = DEBT_WEIGHT,
) -> pl.DataFrame:
    """Add whether each loan defaults.

    `downturn` adds to every loan's log-odds, and `debt_weight` is utilisation's true weight.
    """
    # Centred so that a new meaning of debt leaves the number of defaults about as it was.
    debt = (debt_weight - DEBT_WEIGHT) * (scored["utilisation"].to_numpy() - 0.46)
    risk = expit(logit(scored["pd"].to_numpy()) + downturn + debt)
    return scored.with_columns(defaulted=rng.random(scored.height) < risk)
