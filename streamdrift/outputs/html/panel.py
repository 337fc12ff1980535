"""One feature in one window: its figures, alerts, charts and bins."""

from markupsafe import Markup

from streamdrift.core.drift.window import Window
from streamdrift.core.report.snapshot import Report
from streamdrift.outputs import wording
from streamdrift.outputs.figures import bins, defined
from streamdrift.outputs.html.charts import Chart, charts
from streamdrift.outputs.html.rendering import TEMPLATES


def psi_limits(result: Report, window: Window, row: int) -> dict[str, float]:
    """Each threshold, by its tone."""
    limits = result.rulebook.limits.get(window.name, {}).get("psi")
    thresholds = enumerate(limits.thresholds[:, row].tolist() if limits else [], start=1)
    return {
        wording.severity(result, level): at for level, at in thresholds if defined(at) is not None
    }


def panel(
    result: Report, window: Window, name: str, over_time: Chart | None, charted: bool = True
) -> Markup:
    reference = result.reference
    row = reference.reported[name]
    drawn = charts(result, window, row) if charted and window.distribution.counts.events else []
    alerts = (each for each in result.feature_alerts if each.feature == name)
    html = TEMPLATES.get_template("feature.html").render(
        result=result,
        window=window,
        alerts=[each for each in alerts if not window.period or each.window == window.name],
        now={metric: defined(values[row]) for metric, values in window.by_feature.items()},
        then={metric: defined(values[row]) for metric, values in reference.statistics.items()},
        unseen=window.unseen_names(row),
        bins=bins(result, window, row),
        charts=[*drawn, over_time] if drawn and over_time else drawn,
    )
    return Markup(html)
