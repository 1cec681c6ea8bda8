"""Every metric, declared once. The exposition, the manual and the checks on rules all read this."""

from bisect import bisect_left
from typing import Literal

from msgspec import Struct


class Histogram:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self.bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float) -> None:
        self.counts[bisect_left(self.bounds, value)] += 1
        self.total += value


class Metric(Struct, frozen=True):
    name: str
    type: Literal["gauge", "counter", "histogram"]
    labels: tuple[str, ...]
    help: str

    def __call__(self, value: float | Histogram, *labels: str) -> "Sample":
        return Sample(self, labels, value)


class Sample(Struct, frozen=True):
    metric: Metric
    labels: tuple[str, ...]
    value: float | Histogram


def _gauge(name: str, labels: str, text: str) -> Metric:
    return Metric(f"kubevitals_{name}", "gauge", tuple(labels.split()), text)


def _counter(name: str, labels: str, text: str) -> Metric:
    return Metric(f"kubevitals_{name}", "counter", tuple(labels.split()), text)


def _histogram(name: str, labels: str, text: str) -> Metric:
    return Metric(f"kubevitals_{name}", "histogram", tuple(labels.split()), text)


LATENCY_BOUNDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0)

BUILD_INFO = _gauge("build_info", "version mode", "Always 1. The mode is serve or agent.")
COMPONENT_STATE = _gauge(
    "component_state", "component kind state", "1 for the component's current state, 0 for the others."
)
COMPONENT_REASON = _gauge("component_reason_info", "component reason", "Why the component is not healthy.")
COMPONENT_REPLICAS = _gauge("component_replicas", "component state", "How many replicas are in each state.")
REPLICA_STATE = _gauge(
    "replica_state", "component replica state", "1 for the replica's current state, 0 for the others."
)
CHECK_OK = _gauge(
    "check_ok", "component replica check", "One line of a verbose health reply: 1 if it passes."
)
CERTIFICATE_EXPIRY = _gauge(
    "certificate_expiry_timestamp_seconds", "component replica", "When the serving certificate expires."
)
LEADER_CHANGES = _counter("leader_changes_total", "component", "Changes of leader that we have seen.")
PROBE_DURATION = _histogram("probe_duration_seconds", "component", "How long probes took.")
PROBE_FAILURES = _counter(
    "probe_failures_total", "component reason", "Failed probes, those that confirm a failure included."
)
PROBE_DELAY = _histogram("probe_delay_seconds", "", "How long after their time probes began.")
WATCH_AGE = _gauge("watch_age_seconds", "resource", "Time since the apiserver last confirmed our copy.")
TASKS = _gauge("tasks", "", "Our own asyncio tasks: about one for each target and watch.")
CONFIG_RELOAD_OK = _gauge(
    "config_last_reload_successful", "", "0 while the settings in force are older than a rejected file."
)

ETCD_RESOURCE = _gauge("etcd_resource_info", "component group resource", "A resource in an override store.")
ETCD_TOLERANCE = _gauge("etcd_failure_tolerance", "component", "Voting members that may still be lost.")
ETCD_ALARM = _gauge("etcd_alarm", "component alarm", "1 while the store has the alarm raised.")
ETCD_SIZE = _gauge("etcd_db_size_bytes", "component replica", "Size of the member's database file.")
ETCD_QUOTA = _gauge("etcd_quota_bytes", "component replica", "The member's quota, if its pod shows it.")
ETCD_IS_LEADER = _gauge("etcd_is_leader", "component replica", "1 if the member leads.")
ETCD_LAG = _gauge(
    "etcd_lag_entries", "component replica", "Committed entries that the member has not applied."
)
ETCD_MASKED = _gauge(
    "etcd_failure_masked", "component", "1 while the store is down and an apiserver reports ready."
)

TUNNEL_INFO = _gauge("tunnel_info", "type", "Always 1. The type is ssh, konnectivity, other or direct.")
TUNNEL_SYNC_AGE = _gauge(
    "tunnel_sync_age_seconds",
    "replica sync",
    "traffic: since a request crossed. nodes, ssh_key: the SSH tunneler's own ages, once revealed.",
)
TUNNEL_SYNCED = _gauge(
    "tunnel_synced", "replica", "0 until a request has crossed; the age then counts from our first try."
)
TUNNEL_ROUND_TRIP = _histogram("tunnel_round_trip_seconds", "", "How long requests that crossed took.")
TUNNEL_NODES = _gauge("tunnel_nodes", "replica state", "Ready nodes that are proven, cut_off or unproven.")
KONNECTIVITY_AGENTS = _gauge("konnectivity_connected_agents", "replica", "Agents connected to a server.")
KONNECTIVITY_SERVERS = _gauge(
    "konnectivity_connected_servers", "replica", "Servers that an agent is connected to."
)
KONNECTIVITY_DIAL_FAILURES = _counter(
    "konnectivity_dial_failures_total",
    "component replica reason",
    "Failed dials, as the replica counts them.",
)

OUTAGE_BOUNDS = (1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, 21600.0)
NODE_READY = _gauge("node_ready", "node", "1 while the node is Ready.")
NODE_RECENT_TOGGLES = _gauge("node_ready_recent_toggles", "node", "Returns to Ready inside the window.")
NODE_TOGGLES = _counter("node_ready_toggles_total", "node", "Returns to Ready that we have seen.")
NODE_IP_MISSING = _gauge(
    "node_internal_ip_missing",
    "node",
    "1 for a node that lost its InternalIP, or is Ready with no IP at all.",
)
NODE_OUTAGES = _histogram("node_not_ready_duration_seconds", "", "Lengths of nodes' finished outages.")

KUBELET_FAILURES = _gauge(
    "kubelet_consecutive_failures", "node", "Agent: failed polls of the kubelet in a row."
)
REPAIRS = _counter(
    "repairs_total", "node action outcome", "Agent: repairs by outcome (done, failed, dry_run, withheld)."
)
REPAIR_BUDGET = _gauge(
    "repair_budget_remaining", "node action", "Agent: attempts left in the action's window."
)
REPAIR_LEDGER_OK = _gauge("repair_ledger_ok", "node", "Agent: 0 while the ledger cannot be read or written.")


def declared() -> list[Metric]:
    return [value for value in globals().values() if isinstance(value, Metric)]
