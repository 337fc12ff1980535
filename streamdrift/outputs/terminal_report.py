"""Reviews and replays on the terminal."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from streamdrift.core.drift.window import Window
from streamdrift.core.report.review import PeriodReport, ReplayReport
from streamdrift.errors import listing
from streamdrift.outputs.figures import defined, feature_figures, worst_by_feature
from streamdrift.outputs.terminal import STYLES, cell, cohort_table, new_table, plain
from streamdrift.outputs.verdict import (
    alerts_by_window,
    notifications,
    replay_verdict,
    rule_histories,
    verdict,
)
from streamdrift.outputs.wording import amount, counted, duration, minute, points_moved, severity

MAX_PERIODS = 60
MAX_LINES = 100
_MARKS = {"warning": "* ", "critical": "**"}
_THE_REST = "--json and --html have them all."


def review_text(review: PeriodReport, width: int) -> RenderableType:
    parts = _replay(review) if isinstance(review, ReplayReport) else _review(review, width)
    reference, source = review.reference, review.source
    opening = (
        f"{review.model}: {counted(source.events, 'event')} from {source.name}, against the "
        f"{'retired ' * source.retired}baseline {reference.fingerprint[:12]} "
        f"({counted(reference.baseline.rows, 'row')})."
    )
    return Group(plain(opening), *(line for part in parts for line in (Text(), part)))


def _review(review: PeriodReport, width: int) -> Iterator[RenderableType]:
    said = verdict(review)
    if len(review.windows) == 1:
        yield _statistics(review, said.window)
    else:
        shown = review.windows[-MAX_PERIODS:]
        names = min(max(map(len, [*review.reference.reported, "Mean prediction"])), 40)
        each = max(9, *(len(window.name.removeprefix("rows ")) for window in shown)) + 3
        across = max(1, (width - names - 2) // each)
        for at in range(0, len(shown), across):
            yield _psi_by_period(review, shown[at : at + across])
        key = "* a warning, ** a critical alert on that feature. Unmarked is small or within noise."
        hidden = len(review.windows) - len(shown)
        yield Text(key + f" {hidden:,} earlier periods are not shown: {_THE_REST}" * bool(hidden))
    if said.cohort_result:
        yield cohort_table(review, review.cohort_results[-MAX_PERIODS:], said.cohort_result)
    yield Group(
        plain(f"{said.headline}.", f"bold {STYLES[said.severity]}"), *map(plain, said.notes)
    )
    if moved := points_moved(review, said.window):
        yield plain(moved)
    for finding in said.findings:
        details = (
            f"  {f'{name} {text}'.strip()} ({figure})" for name, text, figure in finding.details
        )
        yield Group(
            plain(f"{finding.tier}: {finding.headline}.", STYLES[finding.severity]),
            *map(plain, details),
            *[Text(f"  and {finding.more} more")] * bool(finding.more),
            plain(f"  What to do: {finding.action}"),
        )


def _statistics(review: PeriodReport, window: Window) -> RenderableType:
    figures, worst = feature_figures(review, window), worst_by_feature(review.feature_alerts)
    columns = {
        "PSI": ("psi", ".3f"),
        "KS": ("ks", ".3f"),
        "Mean shift": ("mean_shift", "+z.2f"),
        "Missing": ("missing_ratio", ".1%"),
        "Invalid": ("invalid_ratio", ".1%"),
        "Unseen": ("unseen_ratio", ".1%"),
        "Points shift": ("points_shift", "+z.2f"),
    }
    used = {
        h: c for h, c in columns.items() if h == "PSI" or any(f[c[0]] for f in figures.values())
    }
    table = new_table("Feature", "Alert", *used, figures_from=2)
    for name, own in figures.items():
        alert = worst.get(name)
        table.add_row(
            plain(name),
            plain(alert.tier if alert else ""),
            *(cell(own[metric], form) for metric, form in used.values()),
            style=STYLES[severity(review, alert.level if alert else 0)],
        )
    if defined(mean := window.overall["prediction_mean"]) is None:
        return table
    then = amount(review.reference.prediction_mean)
    return Group(table, Text(f"\nMean prediction {amount(mean)}, against {then} at baseline."))


def _psi_by_period(review: PeriodReport, windows: Sequence[Window]) -> RenderableType:
    names = (f"{window.name.removeprefix('rows ')}  " for window in windows)
    table = new_table("PSI", *names, figures_from=1)
    alerts = alerts_by_window(review)
    worst = [worst_by_feature(alerts[window.name]) for window in windows]
    for name, row in review.reference.reported.items():
        severities = (severity(review, each[name].level if name in each else 0) for each in worst)
        table.add_row(
            plain(name),
            *(
                Text(f"{window.by_feature['psi'][row]:.3f}{_MARKS.get(t, '  ')}", STYLES[t])
                for window, t in zip(windows, severities, strict=True)
            ),
        )
    table.add_section()
    table.add_row("Events", *(f"{each.distribution.counts.events:,}  " for each in windows))
    if review.reference.baseline.score:
        means = (f"{amount(each.overall['prediction_mean'])}  " for each in windows)
        table.add_row("Mean prediction", *means)
    return table


def _replay(replay: ReplayReport) -> Iterator[RenderableType]:
    zone, tiers = replay.zone, replay.rulebook.tiers
    found, fired = notifications(replay), rule_histories(replay)
    if fired:
        headers = ("Feature", "Metric", "Window", "Worst tier", "First raised", "Times", "In all")
        table = new_table(*headers, figures_from=5)
        for rule in fired[:MAX_LINES]:
            cells = [rule.feature, rule.metric, rule.window, tiers[rule.level - 1]]
            cells += (minute(rule.first_ms, zone), f"{rule.times:,}", duration(rule.total_ms))
            table.add_row(*map(plain, cells), style=STYLES[severity(replay, rule.level)])
        yield Group(table, *_more(len(fired)))
    if found:
        table = new_table("Notified", "Tier", "Kind", "Resolved", "Features", figures_from=5)
        for notification in found[:MAX_LINES]:
            end = "still open" if notification.end_ms is None else minute(notification.end_ms, zone)
            texts = (
                minute(notification.start_ms, zone),
                tiers[notification.level - 1],
                notification.kind,
                end,
            )
            table.add_row(
                *map(plain, [*texts, listing(notification.features, most=3)]),
                style=STYLES[severity(replay, notification.level)],
            )
        yield Group(table, *_more(len(found)))
    if rolling := replay.cohort_results:
        yield cohort_table(replay, rolling, rolling[0])
    when = f"From {minute(replay.start_ms, zone)} to {minute(replay.end_ms, zone)}, in {zone}."
    colour, words = replay_verdict(replay, found)
    headline = plain(f"{words}.", f"bold {STYLES[colour]}")
    yield Group(headline, *map(plain, [when, *replay.source.problems]))


def _more(lines: int) -> list[Text]:
    return [Text(f"and {lines - MAX_LINES:,} more: {_THE_REST}")] * (lines > MAX_LINES)
