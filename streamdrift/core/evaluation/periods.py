"""Periods: calendar units or runs of rows, each judged once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from typing import Self, get_args

import numpy as np

from streamdrift.core.alerts.appraisal import allowing_for_delay
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.drift.window import Period
from streamdrift.core.evaluation.rows import LabelledEvents, added
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.outcomes.cohort import Cohort, measure_cohort
from streamdrift.core.outcomes.counts import OutcomeCounts
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.calendar import Unit, first_day
from streamdrift.core.values.times import date_of, day_start
from streamdrift.errors import InputError

By = Unit | int
Totals = tuple[Summary, OutcomeCounts | None]

MAX_PERIODS = 5_000
MAX_FEATURE_PERIODS = 150_000
_HELD_VALUES = 20_000_000


@dataclass(frozen=True)
class Counted:
    name: str
    period: Period
    counts: Summary
    cohort: Cohort | None = None

    @classmethod
    def of(
        cls, reference: CompiledBaseline, name: str, period: Period, totals: Totals, matured: bool
    ) -> Self:
        counts, outcomes = totals
        if outcomes is None:
            return cls(name, period, counts)
        cohort = measure_cohort(reference, name, outcomes, period.start_ms, period.end_ms)
        return cls(name, period, counts, cohort if matured else allowing_for_delay(cohort))


def parse_by(value: object) -> By:
    text = str(value).strip().lower().replace(",", "").replace("_", "")
    for unit in get_args(Unit):
        if text == unit:
            return unit  # type: ignore[no-any-return]
    if not (text.isdecimal() and 0 < int(text[:19]) < 10**18):
        raise InputError(f"--by: {value!r} is not {', '.join(get_args(Unit))} or a number of rows.")
    return int(text)


def refuse_too_many(periods: int, layout: HistogramLayout) -> None:
    most = min(MAX_PERIODS, MAX_FEATURE_PERIODS // len(layout.features))
    if periods > most:
        raise InputError(
            f"--by gives over {most:,} periods, the limit for {len(layout.features):,} features. "
            "Choose longer periods, or fewer dates."
        )


def calendar_period(number: int, unit: Unit, zone: tzinfo) -> tuple[str, Period]:
    first, after = first_day(number, unit), first_day(number + 1, unit)
    date = date_of(first)
    forms = {"day": "%F", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
    name = date.strftime(forms.get(unit, f"%Y-Q{date.month // 3 + 1}"))
    return name, Period(day_start(first, zone), day_start(after, zone))


def count_by_key(
    reference: CompiledBaseline, keyed: Iterable[tuple[LabelledEvents, Ints]]
) -> dict[int, Totals]:
    """Each event has a key, such as its period's number."""
    layout = reference.layout
    totals: dict[int, Totals] = {}
    for events, keys in _gathered(keyed, len(layout.features), totals):
        if keys.min() == keys.max():
            parts: Iterable[tuple[int, LabelledEvents]] = [(int(keys[0]), events)]
        else:
            order = np.argsort(keys, kind="stable")
            distinct, starts = np.unique(keys[order], return_index=True)
            refuse_too_many(len(totals.keys() | set(distinct.tolist())), layout)
            taken = map(events.take, np.split(order, starts[1:]))
            parts = zip(distinct.tolist(), taken, strict=True)
        for key, part in parts:
            counts, outcomes = layout.count(part.batch), part.outcomes(reference)
            if key in totals:
                counts, outcomes = totals[key][0] + counts, added([totals[key][1], outcomes])
            totals[key] = counts, outcomes
        refuse_too_many(len(totals), layout)
    return dict(sorted(totals.items()))


def _gathered(
    keyed: Iterable[tuple[LabelledEvents, Ints]], features: int, known: dict[int, Totals]
) -> Iterator[tuple[LabelledEvents, Ints]]:
    """Counting has a cost for each key, so unsorted rows wait until each key has many."""
    held: list[tuple[LabelledEvents, Ints]] = []

    def joined() -> tuple[LabelledEvents, Ints]:
        parts, keys = zip(*held, strict=True)
        held.clear()
        return LabelledEvents.join(parts), np.concatenate(keys)

    for events, keys in keyed:
        held.append((events, keys))
        spread = min(int(np.ptp(keys)), len(known))
        if sum(k.size for _, k in held) >= min(1000 * spread, _HELD_VALUES // features):
            yield joined()
    if held:
        yield joined()
