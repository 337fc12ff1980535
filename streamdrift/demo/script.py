"""What happens to the demo's book, day by day. The calendar lies in the past, and runs fast."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import polars as pl

from streamdrift.core.baseline.options import BaselineOptions
from streamdrift.core.values.times import date_of
from streamdrift.demo.book import DEBT_WEIGHT, loans, with_defaults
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
class Act:
    title: str
    story: str
    shift: float = 0.0
    downturn: float = 0.0
    debt_weight: float = DEBT_WEIGHT
    bureau_outage: float = 0.0


SCRIPT = (
    Act(
        "A stable book",
        "Loans look as they did in the baseline, and default as often as the model says.",
    ),
    Act(
        "The book shifts",
        "Brokers bring customers who earn less and borrow more. The model sees their risk.",
        shift=1,
    ),
    Act(
        "A downturn",
        "The usual customers are back and PSI is calm, but the odds of default have doubled.",
        downturn=0.7,
    ),
    Act(
        "Debt changes its meaning",
        "Interest-free offers make sound customers carry balances. Only outcomes can show it.",
        debt_weight=-2.5,
    ),
    Act(
        "A feed breaks",
        "Four in ten bureau look-ups fail. The mean PD even improves, but bureau_score shows it.",
        bureau_outage=0.4,
    ),
)
SCRIPT_DAYS = len(SCRIPT) * ACT_DAYS


def act_on(number: int) -> Act:
    return SCRIPT[number // ACT_DAYS % len(SCRIPT)]


def write_baseline(path: Path) -> None:
    rng = np.random.default_rng(SEED)
    book = with_defaults(rng, loans(rng, BASELINE_LOANS))
    options = BaselineOptions(score="pd", id="loan_id", label="defaulted", time="scored_on")
    save_baseline(build_baseline(book.with_columns(scored_on=date_of(0)), options).baseline, path)


def messages(first_day: int, number: int) -> Iterator[tuple[str, Iterator[bytes]]]:
    """By topic, what is sent on the script's day of that number."""
    yield SCORES, table_events(_book(first_day, number).drop("defaulted", "defaulted_on"))
    if (number + 1) % REPORT_DAYS == 0:
        today, oldest = first_day + number, max(0, number - REPORT_DAYS - HORIZON_DAYS)
        lately = pl.col("defaulted_on").is_between(date_of(today - REPORT_DAYS + 1), date_of(today))
        book = pl.concat(_book(first_day, each) for each in range(oldest, number))
        defaults = book.filter("defaulted", lately).select("loan_id", "defaulted", "defaulted_on")
        yield OUTCOMES, table_events(defaults)


@lru_cache(maxsize=2 * HORIZON_DAYS)
def _book(first_day: int, number: int) -> pl.DataFrame:
    seed, act, today = [SEED, number, 1], act_on(number), first_day + number
    scored = loans(np.random.default_rng(seed), LOANS_PER_DAY, act.shift, act.bureau_outage)
    rng = np.random.default_rng(seed)  # the same loans, as they are whatever the feed does
    truth = with_defaults(rng, loans(rng, LOANS_PER_DAY, act.shift), act.downturn, act.debt_weight)
    return scored.with_columns(
        truth["defaulted"],
        scored_on=date_of(today),
        defaulted_on=pl.Series(today + rng.integers(1, HORIZON_DAYS, LOANS_PER_DAY)).cast(pl.Date),
    )
