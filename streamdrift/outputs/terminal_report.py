"""Show the reports of `compare`, `report` and `replay` on the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.report.figures import defined
from streamdrift.core.report.findings import Finding
from streamdrift.core.report.periods import PeriodReport
from streamdrift.core.report.replay import ReplayReport
from streamdrift.core.report.report import worst_by_feature
from streamdrift.core.report.verdict import Verdict
from streamdrift.core.report.wording import amount, counted, duration, minute
from streamdrift.core.schema.metrics import COLUMNS
from streamdrift.errors import listing
from streamdrift.outputs.terminal import STYLES, cell, cohort_table, new_table, plain

MAX_PERIODS = 60
MAX_LINES = 100
_MARKS = {"warning": "* ", "critical": "**"}
_THE_REST = "--json and --html have them all."


def report_text(report: PeriodReport | ReplayReport, width: int) -> RenderableType:
    parts = _replay(report) if isinstance(report, ReplayReport) else _periods(report, width)
    reference, source = report.reference, report.source
    opening = (
        f"{report.model}: {counted(source.events, 'event')} from {source.name}, against the "
        f"{'retired baseline' if source.retired else 'baseline'} {reference.fingerprint[:12]} "
        f"({counted(reference.baseline.rows, 'row')})."
    )
    return Group(plain(opening), *(line for part in parts for line in (Text(), part)))


def _periods(report: PeriodReport, width: int) -> Iterator[RenderableType]:
    if len(report.windows) == 1:
        yield _statistics(report, report.current_period)
    else:
        shown = report.windows[-MAX_PERIODS:]
        name_width = min(max(map(len, [*report.reference.reported, "Mean prediction"])), 40)
        column_width = max(9, *(len(window.name.removeprefix("rows ")) for window in shown)) + 3
        across = max(1, (width - name_width - 2) // column_width)
        for at in range(0, len(shown), across):
            yield _psi_by_period(report, shown[at : at + across])
        key = "* a warning, ** a critical alert on that feature. Unmarked is small or within noise."
        if hidden := len(report.windows) - len(shown):
            key += f" {hidden:,} earlier periods are not shown: {_THE_REST}"
        yield Text(key)
    if report.current_outcomes:
        yield cohort_table(report, report.cohort_results[-MAX_PERIODS:], report.current_outcomes)
    yield _verdict(report.verdict)
    if moved := report.points_moved(report.current_period):
        yield plain(moved)
    yield from map(_finding, report.findings)


def _verdict(verdict: Verdict, *first_notes: str) -> RenderableType:
    headline = plain(f"{verdict.headline}.", f"bold {STYLES[verdict.severity]}")
    return Group(headline, *map(plain, [*first_notes, *verdict.notes]))


def _finding(finding: Finding) -> RenderableType:
    lines = [f"{name} {sentence} ({figure})".strip() for name, sentence, figure in finding.details]
    if finding.more:
        lines.append(f"and {finding.more} more")
    lines.append(f"What to do: {finding.action}")
    headline = plain(f"{finding.tier}: {finding.headline}.", STYLES[finding.severity])
    return Group(headline, *(plain(f"  {line}") for line in lines))


def _statistics(report: PeriodReport, window: MeasuredWindow) -> RenderableType:
    """Tabulate one period. Besides PSI, only columns with a value other than 0 are shown."""
    figures, worst = report.feature_figures(window), worst_by_feature(report.feature_alerts)
    columns = {
        metric: column
        for metric, column in COLUMNS.items()
        if metric == "psi" or any(own[metric] for own in figures.values())
    }
    table = new_table("Feature", "Alert", *(c.heading for c in columns.values()), figures_from=2)
    for name, own in figures.items():
        alert = worst.get(name)
        table.add_row(
            plain(name),
            plain(alert.tier if alert else ""),
            *(cell(own[metric], column.format) for metric, column in columns.items()),
            style=STYLES[report.worst_severity([alert])],
        )
    if defined(mean := window.overall["prediction_mean"]) is None:
        return table
    then = amount(report.reference.prediction_mean)
    return Group(table, Text(f"\nMean prediction {amount(mean)}, against {then} at baseline."))


def _psi_by_period(report: PeriodReport, windows: Sequence[MeasuredWindow]) -> RenderableType:
    names = (f"{window.name.removeprefix('rows ')}  " for window in windows)
    table = new_table("PSI", *names, figures_from=1)
    worst = {each.name: worst_by_feature(report.alerts_by_period[each.name]) for each in windows}

    def psi_cell(window: MeasuredWindow, name: str, row: int) -> Text:
        severity = report.worst_severity([worst[window.name].get(name)])
        mark = _MARKS.get(severity, "  ")
        return Text(f"{window.by_feature['psi'][row]:.3f}{mark}", STYLES[severity])

    for name, row in report.reference.reported.items():
        table.add_row(plain(name), *(psi_cell(window, name, row) for window in windows))
    table.add_section()
    table.add_row("Events", *(f"{each.events:,}  " for each in windows))
    if report.reference.baseline.score:
        means = (f"{amount(each.overall['prediction_mean'])}  " for each in windows)
        table.add_row("Mean prediction", *means)
    return table


def _replay(report: ReplayReport) -> Iterator[RenderableType]:
    zone, tiers = report.zone, report.rulebook.tiers
    if rules := report.rule_histories:
        headers = ("Feature", "Metric", "Window", "Worst tier", "First raised", "Times", "In all")
        table = new_table(*headers, figures_from=5)
        for rule in rules[:MAX_LINES]:
            cells = [rule.feature, rule.metric, rule.window, tiers[rule.level - 1]]
            cells += (minute(rule.first_ms, zone), f"{rule.times:,}", duration(rule.total_ms))
            table.add_row(*map(plain, cells), style=STYLES[report.severity(rule.level)])
        yield _shortened(table, len(rules))
    if notifications := report.notifications:
        table = new_table("Notified", "Tier", "Kind", "Resolved", "Features", figures_from=5)
        for each in notifications[:MAX_LINES]:
            end = "still open" if each.end_ms is None else minute(each.end_ms, zone)
            cells = [minute(each.start_ms, zone), tiers[each.level - 1], each.kind, end]
            cells.append(listing(each.features, most=3))
            table.add_row(*map(plain, cells), style=STYLES[report.severity(each.level)])
        yield _shortened(table, len(notifications))
    if report.cohort_results:
        yield cohort_table(report, report.cohort_results, report.cohort_results[0])
    when = f"From {minute(report.start_ms, zone)} to {minute(report.end_ms, zone)}, in {zone}."
    yield _verdict(report.verdict, when)


def _shortened(table: RenderableType, lines: int) -> RenderableType:
    more = Text(f"and {lines - MAX_LINES:,} more: {_THE_REST}")
    return Group(table, more) if lines > MAX_LINES else table
