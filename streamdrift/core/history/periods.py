"""Periods: calendar units or runs of rows, each judged once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import Self, get_args

import numpy as np

from streamdrift.core.alerts.appraisal import allowing_for_delay
from streamdrift.core.arrays import Ints
from streamdrift.core.calendar import Unit, first_day
from streamdrift.core.counting.counts import Counts
from streamdrift.core.counting.grid import Grid
from streamdrift.core.drift.reference import Reference
from streamdrift.core.drift.window import Period
from streamdrift.core.history.events import Events, added
from streamdrift.core.outcomes.cohort import Cohort, assess
from streamdrift.core.outcomes.counts import Outcomes
from streamdrift.core.times import date_of, day_start
from streamdrift.errors import InputError

By = Unit | int
Totals = tuple[Counts, Outcomes | None]

MOST_PERIODS = 5_000
MOST_FEATURE_PERIODS = 150_000
_HELD_VALUES = 20_000_000


@dataclass(frozen=True)
class Counted:
    name: str
    period: Period
    counts: Counts
    cohort: Cohort | None = None

    @classmethod
    def of(
        cls, reference: Reference, name: str, period: Period, totals: Totals, matured: bool
    ) -> Self:
        counts, outcomes = totals
        if outcomes is None:
            return cls(name, period, counts)
        cohort = assess(reference, name, outcomes, period.start_ms, period.end_ms)
        return cls(name, period, counts, cohort if matured else allowing_for_delay(cohort))


def parse_by(value: object) -> By:
    text = str(value).strip().lower().replace(",", "").replace("_", "")
    for unit in get_args(Unit):
        if text == unit:
            return unit  # type: ignore[no-any-return]
    if not (text.isdecimal() and 0 < int(text[:19]) < 10**18):
        raise InputError(f"--by: {value!r} is not {', '.join(get_args(Unit))} or a number of rows.")
    return int(text)


def refuse_too_many(periods: int, grid: Grid) -> None:
    most = min(MOST_PERIODS, MOST_FEATURE_PERIODS // len(grid.features))
    if periods > most:
        raise InputError(
            f"--by gives over {most:,} periods, the limit for {len(grid.features):,} features. "
            "Choose longer periods, or fewer dates."
        )


def calendar_period(number: int, unit: Unit, zone: tzinfo) -> tuple[str, Period]:
    first, after = first_day(number, unit), first_day(number + 1, unit)
    date = date_of(first)
    forms = {"day": "%F", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
    name = date.strftime(forms.get(unit, f"%Y-Q{date.month // 3 + 1}"))
    return name, Period(day_start(first, zone), day_start(after, zone))


def count_by_key(reference: Reference, keyed: Iterable[tuple[Events, Ints]]) -> dict[int, Totals]:
    """Each event has a key, such as its period's number."""
    grid = reference.grid
    totals: dict[int, Totals] = {}
    for events, keys in _gathered(keyed, len(grid.features), totals):
        if keys.min() == keys.max():
            parts: Iterable[tuple[int, Events]] = [(int(keys[0]), events)]
        else:
            order = np.argsort(keys, kind="stable")
            distinct, starts = np.unique(keys[order], return_index=True)
            refuse_too_many(len(totals.keys() | set(distinct.tolist())), grid)
            taken = map(events.take, np.split(order, starts[1:]))
            parts = zip(distinct.tolist(), taken, strict=True)
        for key, part in parts:
            counts, outcomes = grid.count(part.batch), part.outcomes(reference)
            if key in totals:
                counts, outcomes = totals[key][0] + counts, added([totals[key][1], outcomes])
            totals[key] = counts, outcomes
        refuse_too_many(len(totals), grid)
    return dict(sorted(totals.items()))


def _gathered(
    keyed: Iterable[tuple[Events, Ints]], features: int, known: dict[int, Totals]
) -> Iterator[tuple[Events, Ints]]:
    """Counting has a cost for each key, so unsorted rows wait until each key has many."""
    held: list[tuple[Events, Ints]] = []

    def joined() -> tuple[Events, Ints]:
        parts, keys = zip(*held, strict=True)
        held.clear()
        return Events.join(parts), np.concatenate(keys)

    for events, keys in keyed:
        held.append((events, keys))
        spread = min(int(np.ptp(keys)), len(known))
        if sum(k.size for _, k in held) >= min(1000 * spread, _HELD_VALUES // features):
            yield joined()
    if held:
        yield joined()
