"""From snapshots to the status page."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamdrift.core.alerts.tiers import Alert
from streamdrift.core.drift.scans import trend
from streamdrift.core.drift.window import Window
from streamdrift.core.report.snapshot import MonitorReport
from streamdrift.core.schema.baseline import Numeric
from streamdrift.core.values.arrays import Floats, Ints
from streamdrift.outputs import wording
from streamdrift.outputs.all_clear import quiet_verdict
from streamdrift.outputs.figures import Figures, feature_figures, window_figures, worst_by_feature
from streamdrift.outputs.html.charts import trend_chart
from streamdrift.outputs.html.panel import panel, psi_limits
from streamdrift.outputs.html.rendering import TEMPLATES
from streamdrift.outputs.runbook import RUNBOOK


@dataclass(frozen=True)
class Row:
    name: str
    role: str
    alert: Alert | None
    severity: str
    figures: Figures
    sparkline: str  # SVG points, in a box 100 wide and 24 high


@lru_cache(maxsize=4)
def _trend(snapshot: MonitorReport, name: str) -> tuple[Ints, Floats] | None:
    timeline = _window(snapshot, name).timeline
    if timeline is None:
        return None
    return trend(snapshot.reference, timeline.span, timeline.binned_panes, timeline.oldest)


def _window(snapshot: MonitorReport, name: str | None) -> Window:
    by_name = {window.name: window for window in snapshot.windows}
    return by_name.get(name or "", by_name[snapshot.main_window])


def _worst_severity(snapshot: MonitorReport) -> str:
    findings = wording.findings(snapshot)
    return findings[0].severity if findings else quiet_verdict(snapshot).severity


def status_page(
    snapshots: Sequence[MonitorReport], model: str | None, window_name: str | None
) -> str:
    """Without a known model's name, shows the one that is in the worst state."""
    severities = {snapshot.model: _worst_severity(snapshot) for snapshot in snapshots}
    snapshot = min(
        snapshots,
        key=lambda each: (each.model != model, wording.SEVERITIES.index(severities[each.model])),
    )
    window = _window(snapshot, window_name)
    return TEMPLATES.get_template("status.html").render(
        snapshot=snapshot,
        window=window,
        figures=window_figures(window),
        severities=severities,
        findings=wording.findings(snapshot),
        quiet=quiet_verdict(snapshot),
        rows=_rows(snapshot, window),
    )


def _rows(snapshot: MonitorReport, window: Window) -> list[Row]:
    reference, worst = snapshot.reference, worst_by_feature(snapshot.feature_alerts)
    history = _trend(snapshot, window.name)
    rows = []
    for name, figures in feature_figures(snapshot, window).items():
        row, alert = reference.reported[name], worst.get(name)
        role = "numeric" if isinstance(reference.layout.features[row], Numeric) else "categorical"
        rows.append(
            Row(
                name=name,
                role="score" if row == reference.score_row else role,
                alert=alert,
                severity=wording.severity(snapshot, alert.level if alert else 0),
                figures=figures,
                sparkline=_sparkline(history[1][:, row]) if history else "",
            )
        )
    # Quiet features keep the baseline's order, so that noise does not shuffle them.
    return sorted(
        rows, key=lambda r: (-r.alert.level, -(r.figures["psi"] or 0)) if r.alert else (0, 0)
    )


def _sparkline(psi: Floats) -> str:
    """Never scaled to less than the usual critical level, so that noise stays flat."""
    known = np.isfinite(psi)
    x = np.linspace(99, 1, psi.size)[::-1][known]
    y = 22 - 20 * psi[known] / psi[known].max(initial=0.25)
    return " ".join(map("{:.0f},{:.1f}".format, x.tolist(), y.tolist()))


def feature_panel(snapshot: MonitorReport, window_name: str | None, name: str) -> str:
    window, row = _window(snapshot, window_name), snapshot.reference.reported[name]
    over_time = None
    if history := _trend(snapshot, window.name):
        limits = psi_limits(snapshot, window, row)
        over_time = trend_chart(window, history[0], history[1][:, row], limits)
    return panel(snapshot, window, name, over_time)


def runbook_page() -> str:
    return TEMPLATES.get_template("runbook.html").render(runbook=RUNBOOK)
