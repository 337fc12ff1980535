"""From snapshots to HTML. Jinja escapes all text, so users' names stay text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import jinja2
import numpy as np

from streamdrift.core.arrays import Floats, Ints
from streamdrift.core.baseline import Numeric
from streamdrift.core.scans import trend
from streamdrift.core.snapshot import Snapshot
from streamdrift.core.tiers import Alert
from streamdrift.core.window import Window
from streamdrift.outputs import outcomes, wording
from streamdrift.outputs.figures import (
    Figures,
    bins,
    defined,
    feature_figures,
    window_figures,
    worst_by_feature,
)
from streamdrift.outputs.page.charts import charts, trend_chart
from streamdrift.outputs.page.performance import performance_charts
from streamdrift.outputs.runbook import RUNBOOK

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "wording": wording,
    "outcomes": outcomes,
    "performance_charts": performance_charts,
}
_templates.filters |= {
    "amount": wording.amount,
    "show": lambda value, form: "\N{EN DASH}" if value is None else format(value, form),
}


@dataclass(frozen=True)
class Row:
    name: str
    role: str
    alert: Alert | None
    tone: str
    figures: Figures
    sparkline: str  # SVG points, in a box 100 wide and 24 high


@lru_cache(maxsize=4)
def _trend(snapshot: Snapshot, name: str) -> tuple[Ints, Floats] | None:
    timeline = _window(snapshot, name).timeline
    if timeline is None:
        return None
    return trend(snapshot.reference, timeline.span, timeline.briefs, timeline.oldest)


def _window(snapshot: Snapshot, name: str | None) -> Window:
    by_name = {window.name: window for window in snapshot.windows}
    return by_name.get(name or "", by_name[snapshot.main_window])


def _worst_tone(snapshot: Snapshot) -> str:
    return next((finding.tone for finding in wording.findings(snapshot)), "ok")


def status_page(snapshots: Sequence[Snapshot], model: str | None, window_name: str | None) -> str:
    """Without a known model's name, shows the one that is in the worst state."""
    tones = {snapshot.model: _worst_tone(snapshot) for snapshot in snapshots}
    snapshot = min(
        snapshots, key=lambda each: (each.model != model, wording.TONES.index(tones[each.model]))
    )
    window = _window(snapshot, window_name)
    return _templates.get_template("status.html").render(
        snapshot=snapshot,
        window=window,
        figures=window_figures(window),
        tones=tones,
        findings=wording.findings(snapshot),
        rows=_rows(snapshot, window),
    )


def _rows(snapshot: Snapshot, window: Window) -> list[Row]:
    reference, worst = snapshot.reference, worst_by_feature(snapshot.feature_alerts)
    history = _trend(snapshot, window.name)
    rows = []
    for name, figures in feature_figures(snapshot, window).items():
        row, alert = reference.reported[name], worst.get(name)
        role = "numeric" if isinstance(reference.grid.features[row], Numeric) else "categorical"
        rows.append(
            Row(
                name=name,
                role="score" if row == reference.score_row else role,
                alert=alert,
                tone=wording.tone(snapshot, alert.level if alert else 0),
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


def feature_panel(snapshot: Snapshot, window_name: str | None, name: str) -> str:
    reference, window = snapshot.reference, _window(snapshot, window_name)
    row = reference.reported[name]
    drawn = []
    if window.profile.counts.events and (history := _trend(snapshot, window.name)):
        limits = snapshot.rulebook.limits.get(window.name, {}).get("psi")
        thresholds = enumerate(limits.thresholds[:, row].tolist() if limits else [], start=1)
        lines = {
            wording.tone(snapshot, level): at for level, at in thresholds if defined(at) is not None
        }
        over_time = trend_chart(window, history[0], history[1][:, row], lines)
        drawn = [*charts(snapshot, window, row), over_time]
    return _templates.get_template("feature.html").render(
        snapshot=snapshot,
        window=window,
        alerts=[alert for alert in snapshot.feature_alerts if alert.feature == name],
        now={metric: defined(values[row]) for metric, values in window.by_feature.items()},
        then={metric: defined(values[row]) for metric, values in reference.statistics.items()},
        unseen=window.unseen_names(row),
        bins=bins(snapshot, window, row),
        charts=drawn,
    )


def runbook_page() -> str:
    return _templates.get_template("runbook.html").render(runbook=RUNBOOK)
