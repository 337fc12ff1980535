"""Script what happens to the demo's portfolio each day. The calendar is in the past, and runs fast.

`first_day` counts from 1970, and `day` from the start of the script.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.core.values.times import date_of
from streamdrift.demo.portfolio import DEBT_WEIGHT, loans, with_defaults
from streamdrift.inputs.files.as_messages import table_events
from streamdrift.offline.baseline import build_baseline, save_baseline

SEED = 7
SCORES, OUTCOMES = "loan.scores", "loan.outcomes"
BASELINE_LOANS = 50_000
LOANS_PER_DAY = 400
ACT_DAYS = 90
HORIZON_DAYS = 30
REPORT_DAYS = 15  # defaults are sent this often

MODEL = {
    "name": "behaviour",
    "topic": SCORES,
    "windows": ["7d", "30d"],
    "labels": {
        "topic": OUTCOMES,
        "time": "defaulted_on",
        "horizon": f"{HORIZON_DAYS}d",
        "grace": "5d",
        "if_absent": "good",
        "complete_from": "2000-01-01",
    },
}


@dataclass(frozen=True)
class DemoStage:
    """One stretch of the script: what the viewer is told, and how its loans are simulated."""

    title: str
    story: str
    shift: float = 0.0
    downturn: float = 0.0
    debt_weight: float = DEBT_WEIGHT
    bureau_outage: float = 0.0


SCRIPT = (
    DemoStage(
        "A stable book",
        "Loans look as they did in the baseline, and default as often as the model says.",
    ),
    DemoStage(
        "The book shifts",
        "Brokers bring customers who earn less and borrow more. The model sees their risk.",
        shift=1,
    ),
    DemoStage(
        "A downturn",
        "The usual customers are back and PSI is calm, but the odds of default have doubled.",
        downturn=0.7,
    ),
    DemoStage(
        "Debt changes its meaning",
        "Interest-free offers make sound customers carry balances. Only outcomes can show it.",
        debt_weight=-2.5,
    ),
    DemoStage(
        "A feed breaks",
        "Four in ten bureau look-ups fail. The mean PD even improves, but bureau_score shows it.",
        bureau_outage=0.4,
    ),
)
SCRIPT_DAYS = len(SCRIPT) * ACT_DAYS


def act_on(day: int) -> DemoStage:
    return SCRIPT[day // ACT_DAYS % len(SCRIPT)]


def write_baseline(path: Path) -> None:
    rng = np.random.default_rng(SEED)
    portfolio = with_defaults(rng, loans(rng, BASELINE_LOANS)).with_columns(scored_on=date_of(0))
    options = BaselineOptions(score="pd", id="loan_id", label="defaulted", time="scored_on")
    save_baseline(build_baseline(portfolio, options).baseline, path)


def messages(first_day: int, day: int) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Yield each topic with the messages that are sent to it on this day of the script."""
    yield SCORES, table_events(_loans_of_day(first_day, day).drop("defaulted", "defaulted_on"))
    if (day + 1) % REPORT_DAYS == 0:
        today, oldest = first_day + day, max(0, day - REPORT_DAYS - HORIZON_DAYS)
        dates = date_of(today - REPORT_DAYS + 1), date_of(today)
        portfolio = pl.concat(_loans_of_day(first_day, each) for each in range(oldest, day))
        defaults = portfolio.filter("defaulted", pl.col("defaulted_on").is_between(*dates))
        yield OUTCOMES, table_events(defaults.select("loan_id", "defaulted", "defaulted_on"))


@lru_cache(maxsize=2 * HORIZON_DAYS)
def _loans_of_day(first_day: int, day: int) -> pl.DataFrame:
    """Return the loans that are scored on this day, with whether and when each will default."""
    seed, act, today = [SEED, day, 1], act_on(day), first_day + day
    scored = loans(np.random.default_rng(seed), LOANS_PER_DAY, act.shift, act.bureau_outage)
    rng = np.random.default_rng(seed)  # the same loans, as they would be without the outage
    truth = with_defaults(rng, loans(rng, LOANS_PER_DAY, act.shift), act.downturn, act.debt_weight)
    return scored.with_columns(
        truth["defaulted"],
        scored_on=date_of(today),
        defaulted_on=pl.Series(today + rng.integers(1, HORIZON_DAYS, LOANS_PER_DAY)).cast(pl.Date),
    )
