"""The Grafana dashboards. A query over nodes is always summed, or cut to its top few."""

from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from tools.panels import board, cluster_rows, lines, numbers, rank, rows, series, states_now, states_over_time

NOT_KUBELETS = 'component!="kubelet"'
COMPONENT = "{{cluster}} {{component}}"
REPLICA = "{{cluster}} {{component}} {{replica}}"


def _best(name: str, by: str, *matchers: str) -> str:
    """One series however many exporters report it."""
    return f"max by (cluster, {by}) ({series(name, *matchers)})"


def _p99(name: str, by: str) -> str:
    return f"histogram_quantile(0.99, sum by ({by}, le) (rate({series(f'{name}_bucket')}[$__rate_interval])))"


def _causes() -> str:
    return (
        f"{_best('component_reason_info', 'component, reason', NOT_KUBELETS)} "
        f"unless on (cluster, component) {series('component_caused_by_info')}"
    )


def _risks() -> str:
    """With the time left, or with no number if there is no deadline."""
    return (
        f"{_best('risk_deadline_timestamp_seconds', 'risk, subject')} "
        f"- time() or {_best('risk_info', 'risk, subject')} * NaN"
    )


def _fleet() -> Any:
    worst = f"min by (cluster) ({rank('component_state', 'cluster, component', NOT_KUBELETS)})"
    columns = {
        "State": worst,
        "Causes": (
            "count by (cluster, component, reason) (topk by (cluster) (1, "
            f"{_causes()})) * on (cluster) group_left () count by (cluster) ({_causes()})"
        ),
        "Risks": f"count by (cluster) ({_best('risk_info', 'risk, subject')})",
        "Days to the soonest deadline": (
            f"floor((min by (cluster) ({series('risk_deadline_timestamp_seconds')}) - time()) / 86400)"
        ),
        "Ready nodes": f"sum by (cluster) ({_best('node_ready', 'node')})",
    }
    return board(
        "fleet",
        "Fleet",
        "Every cluster, the worst first.",
        cluster_rows(
            "Clusters",
            "Each cluster's state, and one of its causes. Its name leads to its overview.",
            columns,
        ),
        rows(
            "Risks",
            "Every risk in the fleet, with the time that is left.",
            _risks(),
            "Time left",
            "dtdurations",
            width=24,
        ),
    )


def _overview() -> Any:
    states = rank("component_state", "cluster, component", NOT_KUBELETS)
    replicas = rank("replica_state", "cluster, component, replica", NOT_KUBELETS)
    healthy = _best("component_replicas", "component", NOT_KUBELETS, 'state="healthy"')
    failures = (
        f"sum by (cluster, component, reason) (rate({series('probe_failures_total')}[$__rate_interval]))"
    )
    changes = f"max by (cluster, component) (round(increase({series('leader_changes_total')}[1h])))"
    expiry = f"min by (cluster, component, replica) ({series('certificate_expiry_timestamp_seconds')})"
    return board(
        "overview",
        "Overview",
        "Whether the cluster works, the cause if not, and what will break next.",
        rows("Causes", "Components that are not healthy, and are no symptom of another.", _causes()),
        rows("Risks", "What works today and is going to break.", _risks(), "Time left", "dtdurations"),
        states_now("Now", "Working if any exporter sees it working.", states, COMPONENT),
        states_over_time("Components", "Each component's state over time.", states, COMPONENT),
        rows(
            "Symptoms",
            "Components that fail, or cannot be seen, because of a cause.",
            _best("component_caused_by_info", "component, cause"),
        ),
        rows(
            "Not checked", "Checks that lack a right or an API.", _best("check_skipped_info", "check, reason")
        ),
        lines(
            "API latency",
            "99th percentile of the requests of kubevitals.",
            "s",
            (_p99("api_request_duration_seconds", "cluster, verb"), "{{cluster}} {{verb}}"),
        ),
        lines(
            "Healthy replicas",
            "How many replicas of each component are healthy.",
            "short",
            (healthy, COMPONENT),
        ),
        states_over_time(
            "Replicas",
            "The state of each replica, for up to 40 of them.",
            f"bottomk(40, {replicas})",
            REPLICA,
        ),
        lines(
            "Probe latency",
            "99th percentile, failed probes included.",
            "s",
            (_p99("probe_duration_seconds", "cluster, component"), COMPONENT),
        ),
        lines(
            "Probe failures",
            "By reason. One alone changes no state.",
            "ops",
            (failures, COMPONENT + " {{reason}}"),
        ),
        lines("Leader changes", "In the hour before each point.", "short", (changes, COMPONENT)),
        rows(
            "Certificates",
            "The ten that expire first.",
            f"bottomk(10, {expiry} - time())",
            "Time left",
            "dtdurations",
        ),
    )


def _etcd() -> Any:
    states = rank("component_state", "cluster, component", 'kind="etcd"')
    members = rank("replica_state", "cluster, component, replica", 'component=~"etcd-.*"')
    size, quota = (_best(name, "component, replica") for name in ("etcd_db_size_bytes", "etcd_quota_bytes"))
    tolerance = f"min by (cluster, component) ({series('etcd_failure_tolerance')})"
    direct = " Needs etcd credentials."
    return board(
        "etcd",
        "etcd",
        "Each etcd store on its own.",
        states_now("Stores", "Judged directly and by reads through the apiservers.", states, COMPONENT),
        numbers(
            "Failure tolerance",
            "Voters that may still be lost before quorum is.",
            tolerance,
            COMPONENT,
            (None, "orange"),
            (1, "green"),
        ),
        numbers(
            "Masked",
            "1 while the store is down and an apiserver reports ready.",
            _best("etcd_failure_masked", "component"),
            COMPONENT,
            (None, "green"),
            (1, "red"),
        ),
        numbers(
            "Alarms",
            "Raised alarms." + direct,
            f"sum by (cluster, component) ({_best('etcd_alarm', 'component, alarm')})",
            COMPONENT,
            (None, "green"),
            (1, "red"),
        ),
        states_over_time("Members", "Each member's state over time.", members, REPLICA),
        rows(
            "Resources with a store of their own",
            "All others are in etcd-main.",
            _best("etcd_resource_info", "component, group, resource"),
        ),
        rows(
            "Leaders",
            "The member that leads each store." + direct,
            _best("etcd_is_leader", "component, replica") + " == 1",
        ),
        lines("Database size", "On disk, free pages included." + direct, "bytes", (size, REPLICA), width=8),
        lines(
            "Share of quota",
            "At 100% the store takes no writes." + direct,
            "percentunit",
            (f"{size} / {quota}", REPLICA),
            width=8,
        ),
        lines(
            "Lag",
            "Committed entries not yet applied." + direct,
            "short",
            (_best("etcd_lag_entries", "component, replica"), REPLICA),
            width=8,
        ),
    )


def _tunnels_and_nodes() -> Any:
    states = rank("component_state", "cluster, component", 'kind="tunnel"')
    age = f"min by (cluster, replica, sync) ({series('tunnel_sync_age_seconds')})"
    limit = 'max(kubevitals:setting{name="tunnel_traffic_age_seconds"})'
    ready = _best("node_ready", "node")
    repairs = f"sum by (action, outcome) (round(increase({series('repairs_total')}[1h])))"
    return board(
        "tunnels-and-nodes",
        "Tunnels and nodes",
        "The way from the apiservers to the nodes, flapping nodes, and the agents' repairs.",
        states_now("Tunnel", "Proven by real requests to nodes.", states, COMPONENT, width=8),
        numbers(
            "Nodes reached",
            "Ready nodes, by what their latest request showed.",
            _best("tunnel_nodes", "state"),
            "{{cluster}} {{state}}",
        ),
        numbers(
            "Nodes without an InternalIP",
            "They lost it, or are Ready with no IP.",
            f"count({_best('node_internal_ip_missing', 'node')}) or vector(0)",
            "nodes",
            (None, "green"),
            (1, "orange"),
        ),
        lines(
            "Sync age",
            "Since a request last crossed. The limit is where TunnelDown pages.",
            "s",
            (age, "{{cluster}} {{replica}} {{sync}}"),
            (limit, "limit"),
        ),
        lines(
            "Round trip",
            "99th percentile of requests that crossed.",
            "s",
            (_p99("tunnel_round_trip_seconds", "cluster"), "{{cluster}} p99"),
        ),
        lines(
            "Nodes",
            "How many are Ready, and how many are not.",
            "short",
            (f"sum({ready})", "Ready"),
            (f"sum(1 - {ready})", "not Ready"),
            width=8,
        ),
        rows(
            "Top flappers",
            "The ten nodes with the most recent returns to Ready.",
            f"topk(10, {_best('node_ready_recent_toggles', 'node')} > 0)",
            "Toggles",
            width=8,
        ),
        lines(
            "Outage length",
            "99th percentile of nodes' finished outages.",
            "s",
            (_p99("node_not_ready_duration_seconds", "cluster"), "{{cluster}} p99"),
            width=8,
        ),
        lines(
            "Repairs",
            "By all agents, in the hour before each point.",
            "short",
            (f"{repairs} > 0", "{{action}} {{outcome}}"),
            width=8,
        ),
        rows(
            "Failing kubelets",
            "The ten with the most failed polls in a row.",
            f"topk(10, {_best('kubelet_consecutive_failures', 'node')} > 0)",
            "Failures",
            width=8,
        ),
        rows(
            "Lowest budgets",
            "The ten repair budgets nearest to spent.",
            f"bottomk(10, {_best('repair_budget_remaining', 'node, action')})",
            "Attempts left",
            width=8,
        ),
    )


def dashboards() -> dict[str, str]:
    encoder = JSONEncoder(sort_keys=True, indent=2)
    built = (each().build() for each in (_overview, _etcd, _tunnels_and_nodes, _fleet))
    return {f"{each.uid}.json": encoder.encode(each) + "\n" for each in built}
