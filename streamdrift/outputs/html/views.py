"""Render the status page from the monitor's reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamdrift.core.alerts.state import Alert
from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.report.figures import Figures, window_figures
from streamdrift.core.report.monitor import MonitorReport
from streamdrift.core.report.report import SEVERITIES, worst_by_feature
from streamdrift.core.report.runbook import RUNBOOK
from streamdrift.core.schema.baseline import Numeric
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.outputs.html.charts import trend_chart
from streamdrift.outputs.html.panel import panel
from streamdrift.outputs.html.rendering import TEMPLATES


@dataclass(frozen=True)
class FeatureRow:
    """One line of the page's table of features."""

    name: str
    role: str
    alert: Alert | None
    severity: str
    figures: Figures
    sparkline: str  # SVG points, in a box 100 wide and 24 high


def status_page(
    reports: Sequence[MonitorReport], model: str | None, window_name: str | None
) -> str:
    """Render the named model's page, or else that of the model in the worst state."""
    severities = {report.model: report.overall_severity for report in reports}
    report = min(reports, key=lambda r: (r.model != model, SEVERITIES.index(severities[r.model])))
    window = report.window(window_name)
    return TEMPLATES.get_template("status.html").render(
        report=report,
        window=window,
        figures=window_figures(window),
        severities=severities,
        rows=_rows(report, window),
    )


def feature_panel(report: MonitorReport, window_name: str | None, name: str) -> str:
    window, row = report.window(window_name), report.reference.reported[name]
    over_time = None
    if trend := _trend(report, window.name):
        panes, psi = trend
        over_time = trend_chart(window, panes, psi[:, row], report.psi_thresholds(window, row))
    return panel(report, window, name, over_time)


def runbook_page() -> str:
    return TEMPLATES.get_template("runbook.html").render(runbook=RUNBOOK)


@lru_cache(maxsize=4)
def _trend(report: MonitorReport, window_name: str) -> tuple[Ints, Floats] | None:
    return report.psi_trend(report.window(window_name))


def _rows(report: MonitorReport, window: MeasuredWindow) -> list[FeatureRow]:
    """List the features, worst first. Quiet ones keep their order, so noise cannot shuffle them."""
    reference, worst = report.reference, worst_by_feature(report.feature_alerts)
    trend, rows = _trend(report, window.name), []
    for name, figures in report.feature_figures(window).items():
        row, alert = reference.reported[name], worst.get(name)
        role = "numeric" if isinstance(reference.layout.features[row], Numeric) else "categorical"
        rows.append(
            FeatureRow(
                name=name,
                role="score" if row == reference.score_row else role,
                alert=alert,
                severity=report.worst_severity([alert]),
                figures=figures,
                sparkline=_sparkline(trend[1][:, row]) if trend else "",
            )
        )
    return sorted(
        rows, key=lambda r: (-r.alert.level, -(r.figures["psi"] or 0)) if r.alert else (0, 0)
    )


def _sparkline(psi: Floats) -> str:
    """Plot PSI on a scale that reaches at least the usual critical level, so noise stays flat."""
    known = np.isfinite(psi)
    x = np.linspace(99, 1, psi.size)[::-1][known]
    y = 22 - 20 * psi[known] / psi[known].max(initial=0.25)
    return " ".join(map("{:.0f},{:.1f}".format, x.tolist(), y.tolist()))
