"""A cohort's charts, as Plotly figures for the browser to draw."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from html import escape
from typing import Any

from streamdrift.core.outcomes.cohort import Cohort
from streamdrift.core.report.figures import defined
from streamdrift.outputs.html.charts import BASELINE, CURRENT, WARNING, Chart, Json, p_is, plotted

_SHARES = {"tickformat": ".0%", "range": [-0.02, 1.02]}
_RATES = {"tickformat": ".1~%", "rangemode": "tozero"}


def performance_charts(cohort: Cohort, earlier: Sequence[Cohort], zone: tzinfo) -> list[Chart]:
    """Return the charts that have something to show. `earlier` comes oldest first."""
    made = [_roc(cohort)] if "cohort" in cohort.curves else []
    if any(not math.isnan(band.predicted_bad_rate) for band in cohort.bands):
        made.append(_calibration(cohort))
    if cohort.bands:
        made.append(_bands(cohort))
    past = [each for each in earlier if (each.name, each.end_ms) != (cohort.name, cohort.end_ms)]
    for figure, title, form in (("auc", "AUC", ".3f"), ("bad_rate", "Bad rate", ".2%")):
        if sum(not math.isnan(each.overall[f"cohort_{figure}"]) for each in (*past, cohort)) > 1:
            made.append(_over_time([*past, cohort], zone, figure, title, form))
    return made


def _line(
    name: str, x: Iterable[Any], y: Iterable[float], colour: str, form: str, dash: str = "solid"
) -> Json:
    return {
        "name": name,
        "x": list(x),
        "y": list(map(defined, y)),
        "mode": "lines",
        "line": {"color": colour, "width": 2, "dash": dash},
        "hovertemplate": f"%{{y:{form}}}",
    }


def _diagonal(top: float) -> Json:
    line = {"color": BASELINE, "width": 1, "dash": "dot"}
    return {"type": "line", "x0": 0, "y0": 0, "x1": top, "y1": top, "line": line}


def _axis(title: str, axis: Json) -> Json:
    return axis | {"title": {"text": title, "standoff": 6}}


def _roc(cohort: Cohort) -> Chart:
    traces = []
    for side, name, colour in (("baseline", "Baseline", BASELINE), ("cohort", "Observed", CURRENT)):
        if (curve := cohort.curves.get(side)) is not None:
            x, y = curve.round(4).tolist()
            traces.append(_line(name, x, y, colour, ".1%"))
    figure = plotted(
        *traces,
        shapes=[_diagonal(1)],
        xaxis=_axis("Good loans flagged", _SHARES),
        yaxis=_axis("Bad loans flagged", _SHARES),
    )
    return Chart("ROC curve", f"AUC {cohort.overall['cohort_auc']:.3f}", figure)


def _calibration(cohort: Cohort) -> Chart:
    bands = [band for band in cohort.bands if not math.isnan(band.predicted_bad_rate)]
    predicted, observed = [b.predicted_bad_rate for b in bands], [b.bad_rate for b in bands]
    top = 1.05 * max(*predicted, *observed) or 1
    points = _line("Observed", predicted, observed, CURRENT, ".2%")
    figure = plotted(
        points | {"mode": "markers", "marker": {"color": CURRENT, "size": 7}},
        shapes=[_diagonal(top)],
        showlegend=False,
        xaxis=_axis("Predicted bad rate", _RATES | {"range": [0, top]}),
        yaxis=_axis("Observed bad rate", _RATES | {"range": [0, top]}),
    )
    note = f"Hosmer-Lemeshow {p_is(cohort.overall['hosmer_lemeshow_pvalue'])}"
    return Chart("Calibration", note, figure)


def _bands(cohort: Cohort) -> Chart:
    labels = [escape(band.label, quote=False) for band in cohort.bands]
    observed = _line("Observed", labels, (band.bad_rate for band in cohort.bands), CURRENT, ".2%")
    bars = {key: observed[key] for key in ("name", "x", "y", "hovertemplate")}
    before = _line("Baseline", labels, (b.baseline_bad_rate for b in cohort.bands), WARNING, ".2%")
    figure = plotted(
        bars | {"type": "bar", "marker": {"color": CURRENT, "opacity": 0.7}},
        *[before] * any(before["y"]),
        xaxis=_axis("Score band, safest first", {"type": "category", "showticklabels": False}),
        yaxis=_RATES,
    )
    return Chart("Bad rate by band", "", figure)


def _over_time(cohorts: Sequence[Cohort], zone: tzinfo, name: str, title: str, form: str) -> Chart:
    dated = all(each.end_ms is not None for each in cohorts)
    x = [
        f"{datetime.fromtimestamp(((each.end_ms or 0) - 1) / 1000, zone):%Y-%m-%d}"
        if dated
        else escape(each.name, quote=False)
        for each in cohorts
    ]

    def line(label: str, key: str, colour: str, dash: str = "solid") -> Json:
        return _line(label, x, (each.overall[key] for each in cohorts), colour, form, dash)

    traces = [
        line("Baseline", f"baseline_{name}", BASELINE),
        line("Expected", f"cohort_expected_{name}", WARNING, "dash"),
        line("Observed", f"cohort_{name}", CURRENT) | {"mode": "lines+markers"},
    ]
    traces[-1]["marker"] = {"size": 4}
    if name == "auc":
        edge = {"line": {"width": 0}, "showlegend": False}
        fill = {"fill": "tonexty", "fillcolor": f"{CURRENT}22"}
        traces[:0] = [
            line("Low", "cohort_auc_low", CURRENT) | edge,
            line("High", "cohort_auc_high", CURRENT) | edge | fill,
        ]
    figure = plotted(
        *(each for each in traces if any(value is not None for value in each["y"])),
        xaxis=_axis("Cohort's last day", {"nticks": 4}) if dated else {"type": "category"},
        yaxis={} if name == "auc" else _RATES,
    )
    return Chart(f"{title} over time", "with its 95% interval" * (name == "auc"), figure)
