"""Build periods, and count a file's rows into them."""

from collections.abc import Iterable, Iterator
from datetime import tzinfo
from typing import get_args

import numpy as np

from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.evaluation.rows import LabelledEvents
from streamdrift.core.histogram.layout import HistogramLayout
from streamdrift.core.histogram.summary import Summary
from streamdrift.core.outcomes.counts import OutcomeCounts, sum_outcomes
from streamdrift.core.schema.scope import Period
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.calendar import Unit, first_day, period_numbers
from streamdrift.core.values.times import date_of, day_start
from streamdrift.errors import InputError

By = Unit | int  # a calendar unit, or a number of rows
Totals = tuple[Summary, OutcomeCounts | None]

MAX_PERIODS = 5_000
MAX_FEATURE_PERIODS = 150_000
_ROWS_PER_KEY = 1000  # are gathered before they are counted
_MAX_GATHERED_VALUES = 20_000_000


def parse_by(value: object) -> By:
    text = str(value).strip().lower().replace(",", "").replace("_", "")
    units: tuple[Unit, ...] = get_args(Unit)
    for unit in units:
        if text == unit:
            return unit
    if not (text.isdecimal() and 0 < int(text[:19]) < 10**18):
        raise InputError(f"--by: {value!r} is not {', '.join(units)} or a number of rows.")
    return int(text)


def refuse_too_many(periods: int, layout: HistogramLayout) -> None:
    most = min(MAX_PERIODS, MAX_FEATURE_PERIODS // len(layout.features))
    if periods > most:
        raise InputError(
            f"--by gives over {most:,} periods, the limit for {len(layout.features):,} features. "
            "Choose longer periods, or fewer dates."
        )


def calendar_period(number: int, unit: Unit, zone: tzinfo) -> Period:
    """Return the period that `period_numbers` gives that number."""
    first, after = first_day(number, unit), first_day(number + 1, unit)
    date = date_of(first)
    formats = {"day": "%F", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}
    name = date.strftime(formats.get(unit, f"%Y-Q{date.month // 3 + 1}"))
    return Period(name, day_start(first, zone), day_start(after, zone))


def calendar_periods(days: Ints, unit: Unit, zone: tzinfo) -> list[Period]:
    """Return the periods that hold any of these days, in order."""
    numbers = np.unique(period_numbers(days, unit)).tolist()
    return [calendar_period(number, unit, zone) for number in numbers]


def count_by_key(
    reference: CompiledBaseline, keyed: Iterable[tuple[LabelledEvents, Ints]]
) -> dict[int, Totals]:
    """Count events by a key that each has, such as its period's number, in one pass."""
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
            summary, outcomes = layout.count(part.batch), part.outcomes(reference)
            if key in totals:
                earlier_summary, earlier_outcomes = totals[key]
                summary = earlier_summary + summary
                outcomes = sum_outcomes([earlier_outcomes, outcomes])
            totals[key] = summary, outcomes
        refuse_too_many(len(totals), layout)
    return dict(sorted(totals.items()))


def _gathered(
    keyed: Iterable[tuple[LabelledEvents, Ints]], features: int, known: dict[int, Totals]
) -> Iterator[tuple[LabelledEvents, Ints]]:
    """Join chunks of unsorted rows until each key has many, since counting has a cost per key."""
    held: list[tuple[LabelledEvents, Ints]] = []

    def joined() -> tuple[LabelledEvents, Ints]:
        parts, keys = zip(*held, strict=True)
        held.clear()
        return LabelledEvents.join(parts), np.concatenate(keys)

    for events, keys in keyed:
        held.append((events, keys))
        spread = min(int(np.ptp(keys)), len(known))
        enough = min(_ROWS_PER_KEY * spread, _MAX_GATHERED_VALUES // features)
        if sum(each.size for _, each in held) >= enough:
            yield joined()
    if held:
        yield joined()
