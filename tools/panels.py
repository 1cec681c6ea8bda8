"""The few shapes of Grafana panel that the dashboards are made of."""

from typing import Any

from grafana_foundation_sdk.builders import (
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from kubevitals.core.states import State

SOURCE = models.DataSourceRef(type_val="prometheus", uid="${datasource}")
COLOURS = {
    State.UNHEALTHY: "red",
    State.DEGRADED: "orange",
    State.UNKNOWN: "purple",
    State.STARTING: "blue",
    State.HEALTHY: "green",
}
# As in the alerts, the exporter that sees the most wins: working, then down, then unknown.
RANKS = {State.HEALTHY: 5, State.DEGRADED: 4, State.UNHEALTHY: 3, State.STARTING: 2, State.UNKNOWN: 1}


def series(name: str, *matchers: str) -> str:
    inside = ", ".join(('cluster=~"$cluster"', *matchers))
    return f"kubevitals_{name}{{{inside}}}"


def rank(metric: str, by: str, *matchers: str) -> str:
    """The state as one number, which the panels map back to its word and colour."""
    terms = [
        f"({series(metric, *matchers, f'state={chr(34)}{state}{chr(34)}')} == 1) * {n}"
        for state, n in RANKS.items()
    ]
    return f"max by ({by}) ({' or '.join(terms)})"


def _state_words() -> list[Any]:
    results = {
        str(n): models.ValueMappingResult(text=state.value, color=COLOURS[state])
        for state, n in RANKS.items()
    }
    return [models.ValueMap(options=results)]


def _steps(*steps: tuple[float | None, str]) -> Any:
    ladder = [models.Threshold(value, colour) for value, colour in steps]
    return dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE).steps(ladder)


def _panel(builder: Any, title: str, description: str, width: int, height: int, unit: str) -> Any:
    return (
        builder.title(title).description(description).datasource(SOURCE).span(width).height(height).unit(unit)
    )


def _query(expression: str, legend: str = "", ref: str = "A") -> Any:
    return prometheus.Dataquery().expr(expression).legend_format(legend).ref_id(ref).datasource(SOURCE)


def states_now(title: str, description: str, expression: str, legend: str, width: int = 24) -> Any:
    panel = numbers(title, description, expression, legend, width=width).mappings(_state_words())
    return panel.color_mode(options.BigValueColorMode.BACKGROUND)


def numbers(
    title: str,
    description: str,
    expression: str,
    legend: str,
    *steps: tuple[float | None, str],
    width: int = 8,
) -> Any:
    return (
        _panel(stat.Panel(), title, description, width, 4, "short")
        .with_target(_query(expression, legend).instant())
        .thresholds(_steps(*(steps or [(None, "text")])))
        .text_mode(options.BigValueTextMode.VALUE_AND_NAME)
        .graph_mode(options.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def states_over_time(title: str, description: str, expression: str, legend: str) -> Any:
    return (
        _panel(statetimeline.Panel(), title, description, 24, 9, "none")
        .with_target(_query(expression, legend).range())
        .mappings(_state_words())
        # The default, by thresholds, would merge the states into one band.
        .color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("gray"))
        .merge_values(True)
        .legend(common.VizLegendOptions().show_legend(False))
    )


def lines(title: str, description: str, unit: str, *queries: tuple[str, str], width: int = 12) -> Any:
    """A series whose legend is `limit` is drawn as a red dashed line."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    dashed = [
        models.DynamicConfigValue("color", {"mode": "fixed", "fixedColor": "red"}),
        models.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]}),
    ]
    panel = _panel(timeseries.Panel(), title, description, width, 8, unit).min(0).legend(legend)
    for ref, (expression, name) in zip("ABC", queries, strict=False):
        panel.with_target(_query(expression, name, ref).range())
        if name == "limit":
            panel.override_by_name(name, dashed)
    return panel


def rows(
    title: str, description: str, expression: str, value: str = "", unit: str = "short", width: int = 12
) -> Any:
    """The value's column is hidden unless it has a name."""
    tidy = {"excludeByName": {"Time": True, "Value": not value}, "renameByName": {"Value": value}}
    return (
        _panel(table.Panel(), title, description, width, 8, unit)
        .with_target(_query(expression).instant().format(PromQueryFormat.TABLE))
        .with_transformation(models.DataTransformerConfig(id_val="organize", options=tidy))
        .no_value("none")
    )


def cluster_rows(title: str, description: str, columns: dict[str, str]) -> Any:
    """One row for each cluster, the worst first. The first column is a state."""
    panel = _panel(table.Panel(), title, description, 24, 22, "short").no_value("-")
    refs = dict(zip("ABCDEF", columns, strict=False))
    for ref, name in refs.items():
        panel.with_target(_query(columns[name], ref=ref).instant().format(PromQueryFormat.TABLE))
    tidy = {
        "excludeByName": {"Time": True},
        "renameByName": {f"Value #{ref}": name for ref, name in refs.items()},
    }
    for name, settings in (("merge", {}), ("organize", tidy), ("sortBy", {"sort": [{"field": refs["A"]}]})):
        panel.with_transformation(models.DataTransformerConfig(id_val=name, options=settings))
    link = {
        "title": "Overview",
        "url": "/d/kubevitals-overview?var-cluster=${__value.raw}&${datasource:queryparam}",
    }
    coloured = [
        models.DynamicConfigValue("mappings", _state_words()),
        models.DynamicConfigValue("custom.cellOptions", {"type": "color-background"}),
    ]
    return panel.override_by_name(refs["A"], coloured).override_by_name(
        "cluster", [models.DynamicConfigValue("links", [link])]
    )


def board(uid: str, title: str, description: str, *panels: Any) -> Any:
    clusters = (
        dashboard.QueryVariable("cluster")
        .id("cluster")  # Grafana keys variables by this, and the SDK gives them all the same one
        .label("Cluster")
        .datasource(SOURCE)
        .query("label_values(kubevitals_build_info, cluster)")
        .refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED)
        # "All" also matches series that have no cluster label.
        .include_all(True)
        .multi(True)
        .all_value(".*")
    )
    others = (
        dashboard.DashboardLink("kubevitals").type(models.DashboardLinkType.DASHBOARDS).tags(["kubevitals"])
    )
    builder = (
        dashboard.Dashboard(f"kubevitals / {title}")
        .uid(f"kubevitals-{uid}")
        .description(description)
        .tags(["kubevitals"])
        .refresh("30s")
        .time("now-3h", "now")
        .tooltip(models.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource")
            .id("datasource")
            .label("Data source")
            .type("prometheus")
        )
        .with_variable(clusters)
        .link(others.include_vars(True).keep_time(True))
    )
    for number, panel in enumerate(panels, 1):
        builder.with_panel(panel.id(number))
    return builder
