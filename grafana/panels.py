"""The kinds of panel that the dashboards use, on Grafana's Foundation SDK.

They are classic dashboards, although the SDK urges its V2 schema, whose provisioning has open bugs.
"""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import (
    barchart,
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    statushistory,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as option
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = option.DataSourceRef(type_val="prometheus", uid="${datasource}")
PSI_BANDS = {None: "green", 0.1: "orange", 0.25: "red"}


def _panel(builder, title, description, unit, queries, span, height=8, instant=False):
    """`queries` gives each expression's legend. None asks for a table."""
    panel = builder.Panel().title(title).description(description).unit(unit)
    panel.datasource(DATASOURCE).span(span).height(height)
    for ref, (expression, legend) in zip(ascii_uppercase, queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(ref).datasource(DATASOURCE).expr(expression)
        query = query.instant() if instant else query.range()
        panel.with_target(
            query.legend_format(legend) if legend else query.format(PromQueryFormat.TABLE)
        )
    return panel


def _coloured(panel, bands):
    steps = [model.Threshold(value, colour) for value, colour in bands.items()]
    thresholds = dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
    by_threshold = dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS)
    return panel.thresholds(thresholds).color_scheme(by_threshold)


def _legend():
    legend = common.VizLegendOptions().display_mode(option.LegendDisplayMode.LIST)
    return legend.placement(option.LegendPlacement.BOTTOM).show_legend(True)


def _latest():
    return common.ReduceDataOptions().calcs(["lastNotNull"])


def _step(name, **options):
    return model.DataTransformerConfig(id_val=name, options=options)


def lines(title, description, unit, queries, span=12, dashed=None):
    """`dashed` is the letter of a query that gives reference lines."""
    panel = _panel(timeseries, title, description, unit, queries, span).legend(_legend())
    if dashed:
        style = model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [8, 8]})
        panel.override_by_query(dashed, [style])
    return panel.line_width(2)


def number(title, description, unit, expression, bands=None):
    panel = _panel(stat, title, description, unit, {expression: title}, 6, 4, instant=True)
    return _coloured(panel.reduce_options(_latest()), bands or {None: "text"})


def ranking(title, description, queries):
    panel = _panel(bargauge, title, description, "none", queries, 8, 9, instant=True)
    panel.orientation(option.VizOrientation.HORIZONTAL).reduce_options(_latest()).min(0)
    return _coloured(panel.decimals(3), PSI_BANDS)


def timeline(title, description, queries, states):
    """`states` gives the name and colour of the values 0, 1, 2 and so on."""
    results = {
        str(value): model.ValueMappingResult(text, colour, index=value)
        for value, (text, colour) in enumerate(states.items())
    }
    panel = _panel(statetimeline, title, description, "none", queries, 24, 10)
    panel.color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("red"))
    return panel.mappings([model.ValueMap(results)]).merge_values(True).per_page(20)


def heat_map(title, description, queries):
    panel = _panel(statushistory, title, description, "none", queries, 16, 9).max_data_points(60)
    return _coloured(panel.show_value(option.VisibilityMode.NEVER).decimals(3), PSI_BANDS)


def listing(title, description, expression):
    panel = _panel(table, title, description, "none", {expression: None}, 24, instant=True)
    return panel.with_transformation(_step("organize", excludeByName={"Time": True})).no_value(
        "None"
    )


def paired_bars(title, description, label, baseline, current, legends=("Baseline", "Window")):
    queries = {baseline: None, current: None}
    panel = _panel(barchart, title, description, "percentunit", queries, 24, 9, instant=True)
    names = dict(zip(("Value #A", "Value #B"), legends, strict=True))
    steps = [
        _step("filterFieldsByName", include={"names": [label, *names]}),
        _step("joinByField", byField=label, mode="outerTabular"),
        _step("sortBy", sort=[{"field": label}]),
        _step("organize", renameByName=names),
    ]
    return panel.transformations(steps).x_field(label).legend(_legend()).x_tick_label_rotation(-30)


def board(name, title, variables, panels):
    """`variables` gives, by label, the series whose values it offers."""
    links = dashboard.DashboardLink("streamdrift").type(model.DashboardLinkType.DASHBOARDS)
    built = dashboard.Dashboard(f"streamdrift: {title}").uid(f"streamdrift-{name}")
    built.tags(["streamdrift"]).refresh("30s").time("now-1h", "now")
    built.tooltip(model.DashboardCursorSync.CROSSHAIR)
    built.link(links.tags(["streamdrift"]).include_vars(True).keep_time(True))
    built.with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    for label, series in variables.items():
        variable = dashboard.QueryVariable(label).datasource(DATASOURCE)
        variable.query(f"label_values({series}, {label})").sort(model.VariableSort.ALPHABETICAL_ASC)
        built.with_variable(variable.refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED))
    for position, panel in enumerate(panels, start=1):
        built.with_panel(panel.id(position))
    return built.build()
