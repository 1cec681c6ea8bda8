"""The words that verdicts are made of."""

from collections.abc import Iterable
from enum import StrEnum


class State(StrEnum):
    """Declared worst first."""

    UNHEALTHY = "unhealthy"
    DEGRADED = "degraded"
    UNKNOWN = "unknown"
    STARTING = "starting"
    HEALTHY = "healthy"

    @property
    def works(self) -> bool:
        return self in (State.HEALTHY, State.DEGRADED)


def worst(states: Iterable[State]) -> State:
    present = set(states)
    return next((state for state in State if state in present), State.UNKNOWN)


class Evidence(StrEnum):
    """Declared best first."""

    PROBE = "probe"
    APISERVER = "apiserver"
    LEASE = "lease"
    POD = "pod"
    NONE = "none"


class Kind(StrEnum):
    CONTROL_PLANE = "control-plane"
    ETCD = "etcd"
    TUNNEL = "tunnel"
    NODE = "node"
    CUSTOM = "custom"


APISERVER = "kube-apiserver"
SCHEDULER = "kube-scheduler"
CONTROLLER_MANAGER = "kube-controller-manager"
CLOUD_CONTROLLER_MANAGER = "cloud-controller-manager"
MAIN_STORE = "etcd-main"
EVENTS_STORE = "etcd-events"
TUNNEL = "tunnel"
KONNECTIVITY_SERVER = "konnectivity-server"
KONNECTIVITY_AGENT = "konnectivity-agent"
KUBELET = "kubelet"

SSH_CHECK = "SSH Tunnel Check"
