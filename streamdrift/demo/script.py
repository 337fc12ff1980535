"""What happens to the demo's book, and when."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streamdrift.api.baseline import build_baseline, save_baseline
from streamdrift.core.recipe import Recipe
from streamdrift.demo.book import loans
from streamdrift.inputs.events import table_events

SEED = 7
TOPIC = "loan.scores"
BASELINE_LOANS = 50_000
LOANS_PER_ACT = 24_000
TICK_S = 0.2


@dataclass(frozen=True)
class Act:
    title: str
    story: str
    shift: tuple[float, float]  # at its start, and from half-way on
    bureau_outage: float = 0.0


SCRIPT = (
    Act("A stable book", "Loans look as they did in the baseline, so PSI stays near zero.", (0, 0)),
    Act(
        "The book shifts",
        "Brokers bring customers who earn less and borrow more, and the mean PD climbs.",
        (0, 1),
    ),
    Act(
        "A feed breaks",
        "Four in ten bureau look-ups fail. The mean PD even improves, but bureau_score shows it.",
        (1, 1),
        bureau_outage=0.4,
    ),
)


def write_baseline(rng: np.random.Generator, path: Path) -> None:
    frozen = build_baseline(loans(rng, BASELINE_LOANS), Recipe(score="pd", id="loan_id"))
    save_baseline(frozen.baseline, path)


def perform(
    act: Act, seconds: float, rng: np.random.Generator
) -> Iterator[tuple[Iterator[bytes], int]]:
    """In real time, each moment's messages and the seconds that are left."""
    ticks, started = round(seconds / TICK_S), time.monotonic()
    per_tick = min(max(LOANS_PER_ACT // ticks, 20), 1000)
    for tick in range(1, ticks + 1):
        shift = float(np.interp(tick / ticks, (0, 0.5), act.shift))
        book = loans(rng, per_tick, shift, act.bureau_outage)
        yield table_events(book), int((ticks - tick) * TICK_S)
        time.sleep(max(0, started + tick * TICK_S - time.monotonic()))
