"""One feature's charts, as Plotly figures for the browser to draw."""

import re
from dataclasses import dataclass
from datetime import datetime, tzinfo
from html import escape
from typing import Any

import numpy as np

from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.report import wording
from streamdrift.core.report.replay import ReplayReport
from streamdrift.core.report.report import Report
from streamdrift.core.values.arrays import Floats, Ints

BASELINE, CURRENT, WARNING, CRITICAL = "#9aa5b5", "#2563eb", "#c77700", "#d1342f"

_COLOURS = {"info": BASELINE, "warning": WARNING, "critical": CRITICAL}

_interval = re.compile(r"([(\[])(-inf|[-+.\de]+), (inf|[-+.\de]+)([)\]])").fullmatch

Json = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    """A Plotly figure with the text that goes around it."""

    title: str
    note: str
    figure: Json


def plotted(*traces: Json, **layout: Any) -> Json:
    return {"data": traces, "layout": layout}


def p_is(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def charts(report: Report, window: MeasuredWindow, row: int) -> list[Chart]:
    made = _bin_charts(report, window, row)
    if np.isfinite(window.by_feature["ks"][row]):
        made.insert(1, _cdfs(report, window, row))
    return made


def _tick(label: str) -> str:
    """Label an interval by one of its ends, since long ticks would leave no room for the bars."""
    if not (ends := _interval(label)):
        return label[:16] + "…" * (len(label) > 16)
    if ends[3] == "inf":
        return f"{'>' if ends[1] == '(' else '≥'} {ends[2]}"
    return f"{'<' if ends[4] == ')' else '≤'} {ends[3]}"


def _bin_charts(report: Report, window: MeasuredWindow, row: int) -> list[Chart]:
    used = [each for each in report.bins(window, row) if each.count or each.baseline_count]
    labels = [escape(each.label, quote=False) for each in used]  # Plotly would obey tags
    axis = {
        "type": "category",
        "tickvals": labels,
        "ticktext": [escape(_tick(each.label), quote=False) for each in used],
    }

    def bars(name: str, heights: list[float], colour: str, form: str, **more: Any) -> Json:
        look = {"marker": {"color": colour}, "hovertemplate": f"%{{y:{form}}}"}
        return {"type": "bar", "name": name, "x": labels, "y": heights, **look, **more}

    then = [each.baseline_count / report.reference.baseline.rows for each in used]
    now = [each.count / window.events for each in used]
    shares = plotted(
        bars("Baseline", then, BASELINE, ".1%", width=0.84, opacity=0.55),
        bars(wording.window_title(window), now, CURRENT, ".1%", width=0.44),
        barmode="overlay",
        xaxis=axis,
        yaxis={"tickformat": ".0%"},
    )
    terms = [each.psi or 0 for each in used]
    contributions = plotted(
        bars("PSI", terms, CURRENT, ".4f"),
        xaxis=axis,
        yaxis={"range": [0, max(0.02, 1.05 * max(terms))]},  # so that noise looks small
        showlegend=False,
    )
    chi_square = f"Chi-square {p_is(window.by_feature['chi2_pvalue'][row])}"
    return [
        Chart("Share of events by bin", chi_square, shares),
        Chart("Each bin's part of PSI", f"Total {sum(terms):.3f}", contributions),
    ]


def _cdfs(report: Report, window: MeasuredWindow, row: int) -> Chart:
    layout = report.reference.layout
    at = int(layout.numeric_rows.searchsorted(row))
    then, now = report.reference.distribution, window.distribution
    filled = np.flatnonzero(then.ordinary[at] + now.ordinary[at])

    # Each cell is drawn at the mean of its values, which is finite even where the cell is open.
    held = (then.ordinary[at] + now.ordinary[at])[filled]
    x = (
        layout.anchor[at, filled]
        + (then.summary.histograms + now.summary.histograms).sums[at, filled] / held
    )
    x = np.nan_to_num(x).clip(-1e300, 1e300)  # JSON has no infinity
    before, after = then.cdf[at, filled], now.cdf[at, filled]
    gap = int(np.abs(after - before).argmax())
    body = (
        x[(np.maximum(before, after) >= 0.005).argmax()],
        x[(np.minimum(before, after) >= 0.99).argmax()],
    )
    low, high = min(body[0], x[gap]), max(body[1], x[gap])
    margin = (high / 25 - low / 25) or 1

    def steps(name: str, shares: Floats, colour: str) -> Json:
        line = {"color": colour, "shape": "hv", "width": 2}
        points = {"x": [x[0], *x.tolist()], "y": [0, *shares.tolist()]}
        return {"name": name, "mode": "lines", "line": line, "hovertemplate": "%{y:.1%}", **points}

    marker = {
        "name": "KS",
        "x": [x[gap]] * 2,
        "y": [before[gap], after[gap]],
        "mode": "lines+markers",
        "line": {"color": CRITICAL, "width": 3},
        "hoverinfo": "skip",
    }
    figure = plotted(
        steps("Baseline", before, BASELINE),
        steps(wording.window_title(window), after, CURRENT),
        marker,
        xaxis={"range": [low - margin, high + margin]},
        yaxis={"tickformat": ".0%", "range": [-0.02, 1.03]},
    )
    ks, pvalue = (window.by_feature[name][row] for name in ("ks", "ks_pvalue"))
    return Chart("Cumulative share", f"KS {ks:.3f}, {p_is(pvalue)}", figure)


def trend_chart(window: MeasuredWindow, ends: Ints, psi: Floats, limits: dict[str, float]) -> Chart:
    assert window.timeline is not None
    span = window.timeline.span
    moments = [_clock(span.start_of(end), span.zone) for end in ends.tolist()]
    return _psi_chart(f"PSI of the rolling {window.name} window", moments, psi, limits, "date")


def period_chart(names: list[str], psi: Floats, limits: dict[str, float]) -> Chart:
    short = [name.removeprefix("rows ").partition(" to ")[0] for name in names]
    return _psi_chart("PSI by period", short, psi, limits, "category")


def _clock(ms: int, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(ms / 1000, zone):%Y-%m-%d %H:%M:%S}"


def _psi_chart(title: str, x: list[str], psi: Floats, limits: dict[str, float], axis: str) -> Chart:
    """Draw the PSI over time. `limits` gives each threshold by its severity."""
    line = {
        "name": "PSI",
        "x": x,
        "y": [None if np.isnan(value) else value for value in psi.tolist()],
        "mode": "lines+markers",
        "line": {"color": CURRENT, "width": 2},
        "marker": {"size": 4},
        "hovertemplate": "%{y:.3f}",
    }
    across = {"type": "line", "xref": "paper", "x0": 0, "x1": 1}
    shapes = [
        across
        | {
            "y0": limit,
            "y1": limit,
            "line": {"color": _COLOURS[severity], "width": 1, "dash": "dash"},
        }
        for severity, limit in limits.items()
    ]
    top = 1.1 * max(0.1, *limits.values(), float(np.nanmax(psi, initial=0)))
    figure = plotted(
        line,
        shapes=shapes,
        showlegend=False,
        xaxis={"nticks": 5, "type": axis},
        yaxis={"range": [0, top]},
    )
    note = "Limits " + " and ".join(f"{limit:g}" for limit in limits.values()) if limits else ""
    return Chart(title, note, figure)


def notification_chart(replay: ReplayReport) -> Chart:
    """Draw when each kind of notification was open. A marker keeps the shortest ones visible."""
    traces, last_ms = [], max(replay.end_ms, replay.matured_ms)
    for level, kind in sorted({(each.level, each.kind) for each in replay.notifications}):
        own = [each for each in replay.notifications if (each.level, each.kind) == (level, kind)]
        ends = ((each.start_ms, each.end_ms or last_ms, 0) for each in own)
        x = [_clock(ms, replay.zone) if ms else None for three in ends for ms in three]
        colour = _COLOURS[replay.severity(level)]
        traces.append(
            {
                "x": x,
                "y": [f"{kind}, {replay.rulebook.tiers[level - 1]}"] * len(x),
                "mode": "lines+markers",
                "line": {"color": colour, "width": 12},
                "marker": {"symbol": "line-ns", "size": 9, "line": {"color": colour, "width": 2}},
                "hovertemplate": "%{x}<extra></extra>",
            }
        )
    whole = [_clock(ms, replay.zone) for ms in (replay.start_ms, last_ms)]
    axis = {"type": "date", "range": whole, "showgrid": True}
    return Chart("", "", plotted(*traces, xaxis=axis, showlegend=False, hovermode="closest"))
