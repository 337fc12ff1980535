"""Compare data with a baseline: as a whole, by the calendar, or by runs of rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path

import numpy as np

from streamdrift.core.alerts.rules import TIERS, compile_rules, default_rules
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.baseline.options import BaselineOptions, find_column
from streamdrift.core.evaluation.evaluate import EvaluationTime, evaluate
from streamdrift.core.evaluation.model import Model
from streamdrift.core.evaluation.periods import By, calendar_period, count_by_key
from streamdrift.core.evaluation.rows import LabelledEvents
from streamdrift.core.evaluation.source import CountedPeriods, PeriodTotals
from streamdrift.core.outcomes.policy import DEFAULT_GRACE_DAYS, DEFAULT_HORIZON, OutcomePolicy
from streamdrift.core.report.periods import PeriodReport
from streamdrift.core.schema.scope import Period, RollingWindow
from streamdrift.core.values.arrays import Ints
from streamdrift.core.values.calendar import CalendarLength, Unit, period_numbers
from streamdrift.core.values.times import DAY, UNREADABLE_TIME, local_days
from streamdrift.errors import InputError, parsed
from streamdrift.inputs.baseline_file import fingerprint_of, is_baseline, read_baseline
from streamdrift.inputs.files.options import ReadOptions
from streamdrift.inputs.files.outcomes import LabelOptions
from streamdrift.inputs.files.rows import FileEvents, RowSelection
from streamdrift.inputs.files.tables import Data
from streamdrift.offline.baseline import build_baseline

_WINDOWS = (RollingWindow("1d", DAY),)  # periods take the default rules of a model with these


def narrowed(
    reference: CompiledBaseline, features: Sequence[str], exclude: Sequence[str]
) -> CompiledBaseline:
    """Return the baseline with only some of its features reported."""
    names, baseline = list(reference.rows), reference.baseline
    chosen = {find_column("features", name, names) for name in features}
    left_out = {find_column("exclude", name, names) for name in exclude}
    left_out |= set(names) - chosen - {baseline.score} if chosen else set()
    if len(left_out) == len(names):
        raise InputError("--exclude leaves no feature to compare.")
    reported = {name: row for name, row in reference.rows.items() if name not in left_out}
    return replace(reference, reported=reported) if left_out else reference


def reference_from(
    path: Path, options: BaselineOptions, read_options: ReadOptions
) -> tuple[CompiledBaseline, dict[str, str], list[str]]:
    """Read a baseline's file, or build one from data.

    Return it with the columns that the options name in the compared data, and any notes.
    """
    if is_baseline(path):
        plain = BaselineOptions()
        shaping = ["higher_is", "categorical", "special", "bins", "binning", "scorecard"]
        baseline, known = read_baseline(path)
        for option in [*shaping, "bad"] if baseline.label else shaping:
            if (given := getattr(options, option)) and given != getattr(plain, option):
                raise InputError(
                    f"--{option.replace('_', '-')} shapes a baseline, and {path} is frozen. Give "
                    "the reference data in its place, or build it again with that option."
                )
        return (
            narrowed(CompiledBaseline.of(baseline, known), options.features, options.exclude),
            options.roles,
            [],
        )
    made = build_baseline([path], options, read_options, optional=("id", "time", "label"))
    reference = CompiledBaseline.of(made.baseline, fingerprint_of(made.baseline))
    guessed = (f"{name!r} ({why})" for name, why in made.skipped.items() if "--" not in why)
    notes = [f"Not compared: {listed}."] if (listed := ", ".join(guessed)) else []
    roles = {role: name for role, name in options.roles.items() if not getattr(made.baseline, role)}
    return reference, roles, [*made.notes, *notes]


def labelling(
    now_ms: int,
    zone: tzinfo,
    labels: Data | None,
    label_time: str | None,
    waits: tuple[int | str, int | str],
    if_absent: str | None,
    bad: Sequence[str],
) -> LabelOptions:
    """Check the label options of `compare`. `waits` are the horizon and the grace."""
    spelled = f"{waits[0]}d" if str(waits[0]).isdecimal() else waits[0]
    horizon, grace_days = parsed("--horizon", CalendarLength.parse, spelled), _grace_days(waits[1])
    if label_time and labels is None:
        raise InputError("--label-time needs --labels, the file that holds the dated outcomes.")
    if not label_time and (horizon, grace_days) != (DEFAULT_HORIZON, DEFAULT_GRACE_DAYS):
        raise InputError("--horizon and --grace need --label-time, the outcomes' dates.")
    if if_absent not in (None, "good"):
        raise InputError("--if-absent can only be good.")
    policy = OutcomePolicy(
        bool(label_time), horizon, grace_days, UNREADABLE_TIME if if_absent else None, zone
    )
    return LabelOptions(
        now_ms, labels, {"label-time": label_time} if label_time else {}, bad, policy
    )


def _grace_days(given: int | str) -> int:
    digits = str(given).lower().removesuffix("d")
    if not (digits.isdecimal() and int(digits[:9]) < 10_000):
        raise InputError(f"--grace: {given!r} is not a number of days, such as 14d.")
    return int(digits)


def compare(
    name: str,
    reference: CompiledBaseline,
    data: Data,
    by: By | None,
    zone: tzinfo,
    roles: Mapping[str, str],
    labelling: LabelOptions,
    read_options: ReadOptions,
    notes: Sequence[str] = (),
) -> PeriodReport:
    """Count and judge the data. `roles` names its columns, where they are not the baseline's."""
    if "score" in roles and not reference.baseline.score:
        raise InputError("--score: the baseline has no score. Build it again with --score.")
    if labelling.bad and "label" not in roles and not reference.baseline.label:
        raise InputError("--bad needs --label, to say which column holds the outcomes.")
    dated = isinstance(by, str) or labelling.policy.dated
    selection = RowSelection(zone, "needed" if dated else "if readable", labelling, roles)
    rows = FileEvents(data, reference, read_options, selection)
    if isinstance(by, str):
        periods = _by_calendar(reference, rows, by, zone)
    else:
        periods = _by_rows(reference, rows, by)
    rulebook = compile_rules(reference, TIERS, default_rules(_WINDOWS), _WINDOWS)
    model = Model(name=name, zone=zone, reference=reference, rulebook=rulebook, windows=_WINDOWS)
    report, _ = evaluate(model, CountedPeriods(periods), list(periods), {}, EvaluationTime())
    return PeriodReport.of(report, replace(rows.source, problems=(*rows.source.problems, *notes)))


def _by_calendar(
    reference: CompiledBaseline, rows: FileEvents, unit: Unit, zone: tzinfo
) -> dict[Period, PeriodTotals]:
    keyed = ((each, period_numbers(local_days(each.times, zone)[0], unit)) for each in rows)
    return {
        calendar_period(number, unit, zone): PeriodTotals(*totals, matured=rows.matured)
        for number, totals in count_by_key(reference, keyed).items()
    }


def _by_rows(
    reference: CompiledBaseline, rows: FileEvents, size: int | None
) -> dict[Period, PeriodTotals]:
    """Count runs of so many rows or, without a size, all of them as one period."""
    extremes: dict[int, list[int]] = {}  # some times of each run, its first and last among them

    def keyed() -> Iterator[tuple[LabelledEvents, Ints]]:
        done = 0
        for events in rows:
            positions = np.arange(done, done + len(events))
            keys = positions // size if size else np.zeros_like(positions)
            done += len(events)
            yield events, keys
            for key in range(keys[0], keys[-1] + 1):
                times = events.times[slice(*keys.searchsorted([key, key + 1]))]
                if (times := times[times != UNREADABLE_TIME]).size:
                    extremes.setdefault(key, []).extend([int(times.min()), int(times.max())])

    periods = {}
    for key, (summary, outcomes) in count_by_key(reference, keyed()).items():
        name = f"rows {key * size + 1}-{key * size + summary.events}" if size else "all rows"
        times = extremes.get(key)
        start_ms, end_ms = (min(times), max(times) + 1) if times else (None, None)
        period = Period(name, start_ms, end_ms, partial=summary.events < (size or 0))
        periods[period] = PeriodTotals(summary, outcomes, rows.matured)
    return periods
