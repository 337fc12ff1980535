"""Compare data with a baseline: as a whole, by the calendar, or by runs of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from streamdrift.api.baseline import build_baseline
from streamdrift.core.arrays import Ints
from streamdrift.core.baseline import Baseline
from streamdrift.core.counts import Batch
from streamdrift.core.periods import (
    By,
    Counted,
    Unit,
    calendar_period,
    count_by_key,
    period_numbers,
)
from streamdrift.core.recipe import Recipe, find_column
from streamdrift.core.reference import Reference
from streamdrift.core.review import Review, review
from streamdrift.core.rules import TIERS, compile_rules, default_rules
from streamdrift.core.times import DAY, UNREADABLE, local_days
from streamdrift.core.window import Period
from streamdrift.errors import InputError
from streamdrift.inputs.baseline_file import dumps, fingerprint, is_baseline, read_baseline
from streamdrift.inputs.reading import Reading
from streamdrift.inputs.rows import Rows, Selection
from streamdrift.inputs.tables import Data

_ONE_WINDOW = {"period": DAY}


def narrowed(
    baseline: Baseline, fingerprint: str, features: Sequence[str], exclude: Sequence[str]
) -> Reference:
    """With only some of its features reported."""
    names = [feature.name for feature in baseline.features]
    chosen = {find_column("features", name, names) for name in features}
    left_out = {find_column("exclude", name, names) for name in exclude}
    left_out |= set(names) - chosen - {baseline.score} if chosen else set()
    if len(left_out) == len(names):
        raise InputError("--exclude leaves no feature to compare.")
    return Reference.of(baseline, fingerprint, left_out)


def reference_from(
    path: Path, recipe: Recipe, reading: Reading
) -> tuple[Reference, dict[str, str], list[str]]:
    """From a baseline's file or from data; the columns that the recipe names; and any notes."""
    if is_baseline(path):
        plain = Recipe()
        for option in (
            "bad",
            "higher_is",
            "categorical",
            "special",
            "bins",
            "binning",
            "scorecard",
        ):
            if (given := getattr(recipe, option)) and given != getattr(plain, option):
                raise InputError(
                    f"--{option.replace('_', '-')} shapes a baseline, and {path} is frozen. Give "
                    "the reference data in its place, or build it again with that option."
                )
        return narrowed(*read_baseline(path), recipe.features, recipe.exclude), recipe.roles, []
    made = build_baseline([path], recipe, reading, optional=("id", "time"))
    reference = Reference.of(made.baseline, fingerprint(dumps(made.baseline)))
    guessed = (f"{name!r} ({why})" for name, why in made.skipped.items() if "--" not in why)
    notes = [f"Not compared: {listed}."] if (listed := ", ".join(guessed)) else []
    roles = {role: name for role, name in recipe.roles.items() if not getattr(made.baseline, role)}
    return reference, roles, [*made.notes, *notes]


def compare(
    name: str,
    reference: Reference,
    data: Data,
    by: By | None,
    zone: ZoneInfo,
    roles: Mapping[str, str],
    reading: Reading,
    notes: Sequence[str] = (),
) -> Review:
    """`roles` names the data's columns, where they are not the baseline's."""
    if "score" in roles and not reference.baseline.score:
        raise InputError("--score: the baseline has no score. Build it again with --score.")
    selection = Selection(zone, "needed" if isinstance(by, str) else "if readable", roles)
    rows = Rows(data, reference, reading, selection)
    if isinstance(by, str):
        periods = _by_calendar(reference, rows, by, zone)
    else:
        periods = _by_rows(reference, rows, by)
    rules = compile_rules(reference, TIERS, default_rules(_ONE_WINDOW))
    source = replace(rows.source, problems=(*rows.source.problems, *notes))
    return review(name, zone, reference, (rules, _ONE_WINDOW), periods, source)


def _by_calendar(reference: Reference, rows: Rows, unit: Unit, zone: ZoneInfo) -> list[Counted]:
    keyed = ((e.batch, period_numbers(local_days(e.times, zone)[0], unit)) for e in rows)
    totals = count_by_key(reference.grid, keyed)
    return [Counted(*calendar_period(key, unit, zone), counts) for key, counts in totals.items()]


def _by_rows(reference: Reference, rows: Rows, size: int | None) -> list[Counted]:
    extremes: dict[int, list[int]] = {}  # some times of each run, its first and last among them

    def keyed() -> Iterator[tuple[Batch, Ints]]:
        done = 0
        for events in rows:
            keys = np.arange(done, done := done + len(events.batch)) // (size or 2**62)
            yield events.batch, keys
            for key in range(keys[0], keys[-1] + 1):
                times = events.times[slice(*keys.searchsorted([key, key + 1]))]
                if (times := times[times != UNREADABLE]).size:
                    extremes.setdefault(key, []).extend([int(times.min()), int(times.max())])

    periods = []
    for key, counts in count_by_key(reference.grid, keyed()).items():
        first, times = key * (size or 0), extremes.get(key, [])
        name = f"rows {first + 1}-{first + counts.events}" if size else "all rows"
        short = counts.events < (size or 0)
        period = Period(min(times, default=None), max(times, default=None), short)
        periods.append(Counted(name, period, counts))
    return periods
