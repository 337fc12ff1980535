"""Tables for the terminal. Users' text is never read as markup or as an escape sequence."""

from collections.abc import Sequence

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from streamdrift.core.alerts.cohort_result import CohortResult
from streamdrift.core.alerts.rules import Rulebook
from streamdrift.core.baseline.build import BuildResult
from streamdrift.core.baseline.compiled import CompiledBaseline
from streamdrift.core.histogram.bins import show_number
from streamdrift.core.histogram.layout import INVALID_CELL, MISSING_CELL
from streamdrift.core.report.figures import cohort_figures
from streamdrift.core.report.monitor import MonitorReport
from streamdrift.core.report.report import Report, worst_by_feature
from streamdrift.core.report.rules_in_force import rolling_rules
from streamdrift.core.report.wording import DIAGNOSIS_NAMES, amount, cohort_title
from streamdrift.core.schema.baseline import Categorical, Feature, FrozenBaseline
from streamdrift.errors import listing, printable

_FEW_ROWS = 1000
STYLES = {"ok": "", "info": "cyan", "warning": "yellow", "critical": "bold red"}


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text).replace("\n", r"\n"), style)


def console() -> Console:
    screen = Console(highlight=False)
    return screen if screen.is_terminal else Console(highlight=False, width=200)


def new_table(*headers: str, figures_from: int) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for at, header in enumerate(headers):
        table.add_column(header, justify="right" if at >= figures_from else "left", overflow="fold")
    return table


def cell(value: float | None, form: str) -> Text:
    return (
        Text("-", "dim") if value is None else Text(format(value, form) if form else amount(value))
    )


def baseline_summary(built: BuildResult) -> RenderableType:
    baseline = built.baseline
    rows = {name: ["skipped", reason] for name, reason in built.skipped.items()}
    rows |= {feature.name: _describe(feature, baseline) for feature in baseline.features}
    if baseline.label and (bad := baseline.features[0].bad) and (good := baseline.features[0].good):
        bads, labelled = sum(bad.counts), sum(bad.counts) + sum(good.counts)
        detail = f"bad is {listing(baseline.label.bad)}: {bads / labelled:.2%} of {labelled:,}"
        rows[baseline.label.column] = ["label", detail]
    if baseline.id:
        rows[baseline.id] = ["id", f"{baseline.loans:,} loans"]
    if baseline.time:
        rows[baseline.time] = ["time", "the messages' event time"]

    table = new_table("Column", "Used as", "Details", "Missing", "Invalid", figures_from=3)
    for name in built.columns:
        table.add_row(
            *map(plain, [name, *rows[name]]), style="dim" if name in built.skipped else ""
        )
    return Group(table, Text(), *map(plain, _advice(built)))


def _describe(feature: Feature, baseline: FrozenBaseline) -> list[str]:
    counts = feature.rows.counts
    gaps = [f"{counts[at]:,}" if counts[at] else "" for at in (MISSING_CELL, INVALID_CELL)]
    if feature.card:
        kind = "categorical" if isinstance(feature, Categorical) else "numeric"
        return [kind, f"the scorecard's bins: {listing(feature.card.labels, most=2)}", *gaps]
    if isinstance(feature, Categorical):
        parts = [listing(feature.categories, most=3)] if feature.categories else []
        if rare := len(feature.others) + len(feature.rare):
            parts.append(f"{rare:,} rare ones as other")
        return ["categorical", " and ".join(parts), *gaps]
    used = sum(map(bool, list(feature.bins.values())[: -2 - len(feature.special)]))
    low, high = show_number(feature.minimum, 4), show_number(feature.maximum, 4)
    detail = f"{used} bins, {low} to {high}" if used > 1 or low != high else f"always {low}"
    if feature.special:
        detail += f"; special {', '.join(map(show_number, feature.special))}"
    if feature.name != baseline.score:
        return ["numeric", detail, *gaps]
    return [
        "score",
        detail + (f"; higher is {baseline.higher_is}" if baseline.higher_is else ""),
        *gaps,
    ]


def _advice(built: BuildResult) -> list[str]:
    baseline, advice = built.baseline, list(built.notes)
    if built.score_auc is not None:
        auc = built.score_auc if baseline.higher_is == "bad" else 1 - built.score_auc
        doubt = " The labels contradict --higher-is: check it, and --bad." if auc < 0.5 else ""
        advice.append(f"The score's AUC on these rows is {auc:.3f}.{doubt}")
    if baseline.label:
        advice.append(
            "Use rows that the model was not fitted on. Training rows flatter it, so a sound "
            "model would later look broken."
        )
    if baseline.rows < _FEW_ROWS:
        advice.append(f"With under {_FEW_ROWS:,} rows, the baseline's own noise will show as PSI.")
    return advice


def drift_table(report: MonitorReport) -> RenderableType:
    """Tabulate PSI in every window, and the other main figures in the shortest."""
    windows = [report.feature_figures(window) for window in report.windows]
    headers = [f"PSI {window.name}" for window in report.windows]
    table = new_table("Feature", "Alert", *headers, "KS", "Mean shift", "Missing", figures_from=2)
    worst = worst_by_feature(report.feature_alerts)

    for name, shortest in windows[0].items():
        alert = worst.get(name)
        table.add_row(
            plain(name),
            plain(alert.tier if alert else ""),
            *(cell(window[name]["psi"], ".3f") for window in windows),
            cell(shortest["ks"], ".3f"),
            cell(shortest["mean_shift"], "+z.2f"),
            cell(shortest["missing_ratio"], ".1%"),
            style=STYLES[report.worst_severity([alert])],
        )
    overall = report.windows[0].overall
    footer = f"{overall['window_events']:,} events in the last {report.windows[0].name}."
    if overall["window_events"] and report.reference.baseline.score:
        footer += (
            f" Mean prediction {overall['prediction_mean']:.4f}, against "
            f"{report.reference.prediction_mean:.4f} in the baseline."
        )
    verdicts = (plain(f"{f.tier}: {f.headline}.", STYLES[f.severity]) for f in report.findings)
    rolling = report.cohort_results
    outcomes = [Text(), cohort_table(report, rolling, rolling[0])] if rolling else []
    return Group(table, Text(), plain(footer), *verdicts, *outcomes)


def cohort_table(
    report: Report, shown: Sequence[CohortResult], last: CohortResult
) -> RenderableType:
    """Tabulate the cohorts, and give the diagnosis of `last` in full."""
    columns = {
        "labelled": ("Outcomes", ","),
        "cohort_bad_rate": ("Bad rate", ".2%"),
        "cohort_expected_bad_rate": ("Expected", ".2%"),
        "cohort_auc": ("AUC", ".4f"),
        "cohort_expected_auc": ("Expected", ".4f"),
    }

    table = new_table(
        "Cohort", "Diagnosis", *(each[0] for each in columns.values()), figures_from=2
    )
    for each in shown:
        figures, kinds = cohort_figures(each.cohort), each.diagnosis.kinds
        table.add_row(
            plain(cohort_title(each.cohort, report.zone)),
            plain(", ".join(DIAGNOSIS_NAMES[kind] for kind in kinds) or "the model holds"),
            *(cell(figures[key], form) for key, (_, form) in columns.items()),
            style=STYLES[report.worst_severity(each.alerts)],
        )
    heading = [f"{cohort_title(last.cohort, report.zone)}:"] if len(shown) > 1 else []
    lines = [*last.diagnosis.evidence, *last.cohort.notes, f"What to do: {last.diagnosis.action}"]
    return Group(table, Text(), *map(plain, heading + lines))


def rules_table(reference: CompiledBaseline, rulebook: Rulebook) -> RenderableType:
    table = new_table("Window", "Metric", "Features", "Notes", *rulebook.tiers, figures_from=4)
    for *texts, limits in rolling_rules(reference, rulebook):
        table.add_row(*(plain(str(text)) for text in (*texts, *limits)))
    return table
