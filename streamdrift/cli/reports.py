"""The commands that look back: at a file, at a history, or at what the monitor has stored."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path
from time import time_ns
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from streamdrift.cli import options as o
from streamdrift.cli.files import refuse_output
from streamdrift.cli.progress import progress_bar
from streamdrift.errors import InputError, listing, parsed, printable, suggest

if TYPE_CHECKING:
    from datetime import tzinfo

    from streamdrift.core.report.periods import PeriodReport
    from streamdrift.core.report.replay import ReplayReport
    from streamdrift.models import ConfiguredModel

TIER_REACHED = 3


def compare(
    baseline: Annotated[
        Path, Argument(metavar="BASELINE", help="A baseline's file, or data to make one from.")
    ],
    files: o.Files,
    by: o.By = None,
    as_json: o.Json = False,
    html: o.Html = None,
    fail_on: o.FailOn = None,
    timezone: Annotated[
        str | None,
        Option(
            metavar="ZONE",
            help="For days, and times without a zone. By default the time column's own, or UTC.",
        ),
    ] = None,
    labels: o.Labels = None,
    label_time: o.LabelTime = None,
    label_sheet: o.LabelSheet = None,
    horizon: Annotated[
        str,
        Option(
            metavar="LENGTH",
            help="How long after a score a dated default counts, in days or months: 90d, 3mo.",
        ),
    ] = "90d",
    grace: Annotated[str, Option(metavar="DAYS", help="How late it may be reported.")] = "14d",
    if_absent: Annotated[
        Literal["good"] | None, Option(help="If only defaults are listed.")
    ] = None,
    score: o.Score = None,
    label: o.Label = None,
    loan_id: o.LoanId = None,
    time: o.Time = None,
    bad: o.Bad = None,
    higher_is: o.HigherIs = None,
    features: o.Features = None,
    exclude: o.Exclude = None,
    categorical: o.Codes = None,
    special: o.Special = None,
    bins: o.Bins = 10,
    binning: o.Binning = "quantile",
    scorecard: o.Scorecard = None,
    features_at: o.FeaturesAt = None,
    encoding: o.Encoding = "utf-8",
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    sheet: o.Sheet = None,
) -> None:
    """Compare files with a baseline, as a whole or period by period."""
    from streamdrift.config.fields import parse_zone
    from streamdrift.core.alerts.rules import TIERS
    from streamdrift.core.baseline.options import BaselineOptions
    from streamdrift.core.evaluation.periods import parse_by
    from streamdrift.inputs.files.options import ReadOptions
    from streamdrift.inputs.files.zones import own_zone
    from streamdrift.inputs.scorecards import read_scorecard
    from streamdrift.offline.compare import compare, labelling, reference_from

    refuse_output(html, [baseline, *files, *(labels or ()), scorecard], "--html")
    periods = parse_by(by) if by else None
    zone: tzinfo = parsed("--timezone", parse_zone, timezone or "UTC")
    level = _level(fail_on, TIERS)
    options = BaselineOptions(
        score=score,
        label=label,
        id=loan_id,
        time=time,
        bad=bad or (),
        higher_is=higher_is,
        features=o.names(features),
        exclude=o.names(exclude),
        categorical=o.names(categorical),
        special=o.special_values(special),
        bins=bins,
        binning=binning,
        scorecard=read_scorecard(scorecard, ReadOptions(encoding, decimal)) if scorecard else (),
    )
    with progress_bar() as progress:
        read_options = ReadOptions(encoding, decimal, features_at, (), sheet, date_order, progress)
        reference, roles, notes = reference_from(baseline, options, read_options)
        if not timezone:
            own = own_zone(files, roles.get("time", reference.baseline.time), read_options)
            zone = own or zone
        outcomes = labelling(
            _now_ms(), zone, labels, label_time, (horizon, grace), if_absent, bad or ()
        )
        name = baseline.name.partition(".")[0] or baseline.name
        compared = compare(
            name,
            reference,
            files,
            periods,
            zone,
            roles,
            replace(outcomes, sheet=label_sheet),
            read_options,
            notes,
        )
    _deliver([compared], as_json, html, level)


def replay(
    config_file: o.ConfigFile,
    files: o.Files,
    model: o.ModelName = None,
    as_json: o.Json = False,
    html: o.Html = None,
    fail_on: o.FailOn = None,
    labels: o.Labels = None,
    label_time: o.LabelTime = None,
    label_sheet: o.LabelSheet = None,
    label: o.Label = None,
    loan_id: o.LoanId = None,
    time: o.Time = None,
    encoding: o.Encoding = "utf-8",
    decimal: o.Decimal = None,
    date_order: o.DateOrder = None,
    sheet: o.Sheet = None,
) -> None:
    """Tell which alerts a history would have raised, and when."""
    from streamdrift.core.baseline.options import BaselineOptions
    from streamdrift.inputs.files.options import ReadOptions
    from streamdrift.models import load
    from streamdrift.offline.replay import replay

    config, models = load(config_file)
    chosen, *others = _chosen(models, model)
    if others:
        names = listing(each.config.name for each in models)
        raise InputError(f"{config_file} has several models: {names}. Choose one with --model.")
    inputs = [config_file, chosen.config.baseline, *files, *(labels or ())]
    refuse_output(html, inputs, "--html")
    level = _level(fail_on, chosen.rulebook.tiers)
    roles = BaselineOptions(label=label, id=loan_id, time=time).roles
    if label_time and not labels:
        raise InputError("--label-time needs --labels, the file that holds the dated outcomes.")
    given = {"label": label, "label-time": label_time, "sheet": label_sheet}
    named = {role: name for role, name in given.items() if name}
    with progress_bar() as progress:
        read_options = ReadOptions(encoding, decimal, None, (), sheet, date_order, progress)
        result = replay(
            chosen, config.interval.ms, files, roles, (labels, named), read_options, _now_ms()
        )
    _deliver([result], as_json, html, level)


def _date(flag: str, meaning: str) -> object:
    return Option(flag, formats=["%Y-%m-%d"], metavar="DATE", help=meaning)


def report(
    config_file: o.ConfigFile,
    by: o.By = "month",
    first: Annotated[datetime | None, _date("--from", "The first day, as 2026-01-01.")] = None,
    last: Annotated[datetime | None, _date("--to", "The last day.")] = None,
    model: o.ModelName = None,
    as_json: o.Json = False,
    html: o.Html = None,
) -> None:
    """Make the monitoring pack from the monitor's stored days. It may be running."""
    from streamdrift.core.evaluation.periods import parse_by
    from streamdrift.models import load
    from streamdrift.offline.report import ReportOptions, report

    config, models = load(config_file)
    refuse_output(html, [config_file, *(m.config.baseline for m in models)], "--html")
    days = first.date() if first else date.min, last.date() if last else date.max
    scope = ReportOptions(parse_by(by), *days, _now_ms())
    _deliver(report(config, _chosen(models, model), scope), as_json, html, None)


def _now_ms() -> int:
    return time_ns() // 1_000_000


def _chosen(models: Sequence["ConfiguredModel"], name: str | None) -> list["ConfiguredModel"]:
    if not (chosen := [each for each in models if name in (None, each.config.name)]):
        hint = suggest(str(name), (each.config.name for each in models))
        raise InputError(f"--model: the config has no model {name!r}. {hint}")
    return chosen


def _level(tier: str | None, tiers: Sequence[str]) -> int | None:
    if tier is not None and tier not in tiers:
        raise InputError(f"--fail-on: there is no tier {tier!r}. {suggest(tier, tiers)}")
    return None if tier is None else tiers.index(tier) + 1


def _deliver(
    reports: Sequence["PeriodReport | ReplayReport"],
    as_json: bool,
    html: Path | None,
    fail_level: int | None,
) -> None:
    if html:
        from streamdrift.outputs.html.pack import pack
        from streamdrift.outputs.saving import save

        save(pack(reports, _now_ms()), html)
    if as_json:
        from streamdrift.outputs.status import status_json

        sys.stdout.buffer.write(status_json(reports) + b"\n")
        for problem in (problem for each in reports for problem in each.source.problems):
            print(printable(f"Note: {problem}"), file=sys.stderr)
    else:
        from streamdrift.outputs.terminal import console
        from streamdrift.outputs.terminal_report import report_text

        screen = console()
        for at, each in enumerate(reports):
            if at:
                screen.print()
            screen.print(report_text(each, screen.width))
    if html:
        print(printable(f"Wrote {html}."), file=sys.stderr)
    if fail_level and any(each.level >= fail_level for each in reports):
        raise Exit(TIER_REACHED)
