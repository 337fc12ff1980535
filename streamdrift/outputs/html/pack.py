"""The monitoring pack: one HTML file that needs nothing else, and the notebook's short form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.resources import files
from itertools import takewhile
from typing import Any

import numpy as np

from streamdrift.core.alerts.rules import COHORT
from streamdrift.core.drift.window import Window
from streamdrift.core.report.review import PeriodReport, ReplayReport
from streamdrift.outputs import wording
from streamdrift.outputs.figures import bins, feature_figures, worst_by_feature
from streamdrift.outputs.html.charts import notification_chart, period_chart
from streamdrift.outputs.html.panel import panel, psi_limits
from streamdrift.outputs.html.rendering import TEMPLATES
from streamdrift.outputs.verdict import (
    alerts_by_window,
    needs_action,
    notifications,
    replay_verdict,
    rule_histories,
    verdict,
)

PERIODS_ACROSS = 12
MAX_CHARTED = 60  # features; the others have their tables
MAX_LISTED = 500  # of a replay's notifications
_BANDS = (0.10, 0.25)


@dataclass(frozen=True)
class Cell:
    psi: float
    band: int  # 0 under 0.10, 1 up to 0.25, 2 above
    alerted: bool


@dataclass(frozen=True)
class Block:
    """As many periods of the heat map as fit across a page."""

    windows: Sequence[Window]
    cells: dict[str, list[Cell]]  # by feature


def _heat_map(review: PeriodReport) -> list[Block]:
    alerted = {(a.window, a.feature) for a in review.alerts if needs_action(review, a.level)}

    def cell(window: Window, feature: str, row: int) -> Cell:
        psi = float(window.by_feature["psi"][row])
        return Cell(psi, sum(psi > band for band in _BANDS), (window.name, feature) in alerted)

    def block(windows: Sequence[Window]) -> Block:
        rows = review.reference.reported.items()
        return Block(windows, {name: [cell(w, name, row) for w in windows] for name, row in rows})

    count = len(review.windows)
    across = -(-count // -(-count // PERIODS_ACROSS))
    return [block(review.windows[at : at + across]) for at in range(0, count, across)]


def _features(review: PeriodReport, latest: Window) -> list[dict[str, Any]]:
    """Worst first. Each is shown in the latest period or, if it was worse before, in that one."""
    windows = {window.name: window for window in review.windows}
    worst = worst_by_feature(review.feature_alerts)
    current = worst_by_feature(alerts_by_window(review)[latest.name])
    figures, listed = feature_figures(review, latest), []
    ranked = sorted(
        review.reference.reported.items(),
        key=lambda f: (
            [-side[f[0]].level if f[0] in side else 0 for side in (current, worst)]
            + [-(figures[f[0]]["psi"] or 0)]
        ),
    )
    for rank, (name, row) in enumerate(ranked):
        level, peak = (side[name].level if name in side else 0 for side in (current, worst))
        window = (
            windows[worst[name].window] if peak > level and needs_action(review, peak) else latest
        )
        over_time = None
        if len(windows) > 1:
            psi = np.array([each.by_feature["psi"][row] for each in review.windows])
            over_time = period_chart(list(windows), psi, psi_limits(review, window, row))
        listed.append(
            {
                "name": name,
                "alert": current.get(name),
                "figures": figures[name],
                "window": window,
                "panel": panel(review, window, name, over_time, charted=rank < MAX_CHARTED),
            }
        )
    return listed


def _chapter(result: PeriodReport) -> dict[str, Any]:
    review = result.periods if isinstance(result, ReplayReport) else result
    said, alerts = verdict(review), alerts_by_window(review)
    features = _features(review, said.window)
    example, reference = features[0], review.reference
    terms = bins(review, example["window"], reference.reported[example["name"]])
    chapter = {
        "review": review,
        "verdict": said,
        "heat_map": _heat_map(review),
        "features": features,
        "example": max(terms, key=lambda each: (each.psi or 0) * (min(each[1:3]) > 0)),
        "appraised": said.cohort_result
        and replace(review, alerts=tuple(alerts[said.cohort_result.cohort.name])),
        "earlier": [
            a.cohort
            for a in takewhile(lambda a: a is not said.cohort_result, review.cohort_results)
        ],
        "rules": [
            rule
            for window in [said.window.name] + [COHORT] * bool(said.cohort_result)
            for rule in wording.rules_in_force(reference, review.rulebook, window)
        ],
        "replay": None,
    }
    if isinstance(result, ReplayReport):
        found = notifications(result)
        colour, headline = replay_verdict(result, found)
        chapter["rules"] = list(wording.rules_in_force(reference, result.rulebook))
        chapter["replay"] = {
            "result": result,
            "headline": headline,
            "severity": colour,
            "notifications": found,
            "firings": rule_histories(result),
            "chart": notification_chart(result, found) if found else None,
        }
    return chapter


def _asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")


def pack(results: Sequence[PeriodReport], made_ms: int) -> str:
    own = str(__package__)
    return TEMPLATES.get_template("pack.html").render(
        chapters=list(map(_chapter, results)),
        made=wording.moment(made_ms, results[0].zone),
        version=version("streamdrift"),
        most_listed=MAX_LISTED,
        styles=[_asset(own, f"static/{name}.css") for name in ("page", "heat", "pack")],
        scripts=[
            _asset("plotly", "package_data/plotly.min.js"),
            *(_asset(own, f"static/{name}.js") for name in ("draw", "pack")),
        ],
    )


def notebook(review: PeriodReport) -> str:
    """The verdict and the heat map, without scripts, which notebooks may strip."""
    return TEMPLATES.get_template("notebook.html").render(
        review=review,
        verdict=verdict(review),
        heat_map=_heat_map(review),
        style=_asset(str(__package__), "static/heat.css"),
    )
