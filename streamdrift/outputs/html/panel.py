"""Render one feature in one window: its figures, alerts, charts and bins."""

from markupsafe import Markup

from streamdrift.core.drift.window import MeasuredWindow
from streamdrift.core.report.figures import defined
from streamdrift.core.report.report import Report
from streamdrift.core.schema.metrics import PANEL_ROWS
from streamdrift.outputs.html.charts import Chart, charts
from streamdrift.outputs.html.rendering import TEMPLATES


def panel(
    report: Report, window: MeasuredWindow, name: str, over_time: Chart | None, charted: bool = True
) -> Markup:
    row, then = report.reference.reported[name], report.reference.statistics
    drawn = charts(report, window, row) if charted and window.events else []
    alerts = (each for each in report.feature_alerts if each.feature == name)
    html = TEMPLATES.get_template("feature.html").render(
        report=report,
        window=window,
        alerts=[each for each in alerts if not window.is_period or each.window == window.name],
        panel_rows=PANEL_ROWS,
        now={metric: defined(values[row]) for metric, values in window.by_feature.items()},
        then={metric: defined(values[row]) for metric, values in then.items()},
        unseen=window.unseen_names(row),
        bins=report.bins(window, row),
        charts=[*drawn, over_time] if drawn and over_time else drawn,
    )
    return Markup(html)
