"""The monitoring pack, which is one HTML file that needs nothing else, and its notebook form."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import numpy as np

from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.report import wording
from streamdrift.core.report.periods import PeriodReport
from streamdrift.core.report.replay import ReplayReport
from streamdrift.core.report.report import worst_by_feature
from streamdrift.core.report.rules_in_force import period_rules, rolling_rules
from streamdrift.core.schema.metrics import COLUMNS, METRICS, Subject
from streamdrift.outputs.html.charts import notification_chart, period_chart
from streamdrift.outputs.html.panel import panel
from streamdrift.outputs.html.rendering import TEMPLATES

PERIODS_ACROSS = 12
MAX_CHARTED = 60  # features; the others have their tables
MAX_LISTED = 500  # of a replay's notifications
_BANDS = (0.10, 0.25)


@dataclass(frozen=True)
class HeatCell:
    """One feature's PSI in one period of the heat map."""

    psi: float
    band: int  # 0 under 0.10, 1 up to 0.25, 2 above
    alerted: bool


@dataclass(frozen=True)
class HeatBlock:
    """As many periods of the heat map as fit across a page."""

    windows: Sequence[MeasuredWindow]
    cells: dict[str, list[HeatCell]]  # by feature


def pack(reports: Sequence[PeriodReport | ReplayReport], made_ms: int) -> str:
    own = str(__package__)
    return TEMPLATES.get_template("pack.html").render(
        chapters=list(map(_chapter, reports)),
        made=wording.moment(made_ms, reports[0].zone),
        version=version("streamdrift"),
        most_listed=MAX_LISTED,
        styles=[_asset(own, f"static/{name}.css") for name in ("page", "heat", "pack")],
        scripts=[
            _asset("plotly", "package_data/plotly.min.js"),
            *(_asset(own, f"static/{name}.js") for name in ("draw", "pack")),
        ],
    )


def notebook(report: PeriodReport) -> str:
    """Render the verdict and the heat map without scripts, which notebooks may strip."""
    return TEMPLATES.get_template("notebook.html").render(
        report=report, heat_map=_heat_map(report), style=_asset(str(__package__), "static/heat.css")
    )


def _asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")


def _chapter(whole: PeriodReport | ReplayReport) -> dict[str, Any]:
    """Gather what the template shows of one model. A replay also shows its overview by period."""
    replay = whole if isinstance(whole, ReplayReport) else None
    report = whole.periods if isinstance(whole, ReplayReport) else whole
    reference, features, outcomes = report.reference, _features(report), report.current_outcomes
    bins = report.bins(features[0]["window"], reference.reported[features[0]["name"]])
    has_scorecard = any(feature.card for feature in reference.baseline.features)
    chapter: dict[str, Any] = {
        "report": report,
        "replay": replay,
        "verdict": whole.verdict,
        "heat_map": _heat_map(report),
        "features": features,
        "has_scorecard": has_scorecard,
        "columns": {
            metric: column
            for metric, column in COLUMNS.items()
            if has_scorecard or METRICS[metric].subject is not Subject.SCORECARD_FEATURES
        },
        # The worked example is the bin with the largest term that neither side has empty.
        "example": max(bins, key=lambda b: (b.psi or 0) if b.count and b.baseline_count else 0),
        "rules": period_rules(reference, report.rulebook, outcomes is not None),
    }
    if outcomes:
        own_alerts = tuple(report.alerts_by_period[outcomes.cohort.name])
        chapter["of_outcomes"] = replace(report, alerts=own_alerts)
        chapter["earlier"] = report.cohorts[: report.cohort_results.index(outcomes)]
    if replay:
        chapter["rules"] = rolling_rules(reference, replay.rulebook)
        chapter["notification_chart"] = notification_chart(replay) if replay.notifications else None
    return chapter


def _heat_map(report: PeriodReport) -> list[HeatBlock]:
    alerted = {(a.window, a.feature) for a in report.feature_alerts if a.needs_action}

    def cell(window: MeasuredWindow, feature: str, row: int) -> HeatCell:
        psi = float(window.by_feature["psi"][row])
        return HeatCell(psi, sum(psi > band for band in _BANDS), (window.name, feature) in alerted)

    def block(windows: Sequence[MeasuredWindow]) -> HeatBlock:
        rows = report.reference.reported.items()
        return HeatBlock(
            windows, {name: [cell(w, name, row) for w in windows] for name, row in rows}
        )

    count = len(report.windows)
    across = math.ceil(count / math.ceil(count / PERIODS_ACROSS))  # blocks of about equal width
    return [block(report.windows[at : at + across]) for at in range(0, count, across)]


def _features(report: PeriodReport) -> list[dict[str, Any]]:
    """List the features, worst first, each in the current period or in an earlier, worse one."""
    latest, windows = report.current_period, {window.name: window for window in report.windows}
    figures = report.feature_figures(latest)
    current = worst_by_feature(report.alerts_by_period[latest.name])
    worst = worst_by_feature(report.feature_alerts)

    def rank(name: str) -> tuple[int, int, float]:
        level, peak = (side[name].level if name in side else 0 for side in (current, worst))
        return level, peak, figures[name]["psi"] or 0

    listed = []
    for position, name in enumerate(sorted(figures, key=rank, reverse=True)):
        row, (level, peak, _) = report.reference.reported[name], rank(name)
        window = (
            windows[worst[name].window] if peak > level and report.needs_action(peak) else latest
        )
        over_time = None
        if len(windows) > 1:
            psi = np.array([each.by_feature["psi"][row] for each in report.windows])
            over_time = period_chart(list(windows), psi, report.psi_thresholds(window, row))
        listed.append(
            {
                "name": name,
                "alert": current.get(name),
                "figures": figures[name],
                "window": window,
                "panel": panel(report, window, name, over_time, charted=position < MAX_CHARTED),
            }
        )
    return listed
