"""The built-in components, and how each distribution labels their pods."""

from collections.abc import Iterator

from msgspec import Struct

from kubevitals.model.facts import Inventory
from kubevitals.model.objects import Container, Pod, Query
from kubevitals.model.states import APISERVER, CLOUD_CONTROLLER_MANAGER, CONTROLLER_MANAGER, SCHEDULER

ETCD = "etcd"


class Builtin(Struct, frozen=True):
    name: str
    port: int
    impact: str


APISERVERS = Builtin(APISERVER, 6443, "kubectl, controllers and kubelets cannot read or change anything.")
ELECTED = (
    Builtin(SCHEDULER, 10259, "New pods stay Pending."),
    Builtin(CONTROLLER_MANAGER, 10257, "Rollouts, endpoints and the handling of dead nodes stop."),
    Builtin(CLOUD_CONTROLLER_MANAGER, 10258, "New nodes stay tainted; load balancers and routes go stale."),
)

_CLOUDS = ("aws", "azure", "gcp", "openstack", "vsphere", "hcloud", "digitalocean")
# Label value -> component, for the keys `component` and `k8s-app`.
_USUAL = {
    **{each.name: each.name for each in (APISERVERS, *ELECTED)},
    **{f"{cloud}-{CLOUD_CONTROLLER_MANAGER}": CLOUD_CONTROLLER_MANAGER for cloud in _CLOUDS},
    **dict.fromkeys((ETCD, "etcd-manager-main", "etcd-manager-events"), ETCD),
}
_OPENSHIFT = {
    "openshift-kube-apiserver": ("openshift-kube-apiserver", APISERVER),
    "openshift-kube-scheduler": ("openshift-kube-scheduler", SCHEDULER),
    "openshift-kube-controller-manager": (CONTROLLER_MANAGER, CONTROLLER_MANAGER),
    "openshift-etcd": (ETCD, ETCD),
}
_GARDENER = {
    "apiserver": APISERVER,
    "scheduler": SCHEDULER,
    "controller-manager": CONTROLLER_MANAGER,
    CLOUD_CONTROLLER_MANAGER: CLOUD_CONTROLLER_MANAGER,
}


def _one_of(key: str, values: dict[str, str]) -> str:
    return f"{key} in ({','.join(values)})"


SYSTEM_PODS = Query("pods", "kube-system", _one_of("component", _USUAL))


def service_query(namespace: str, name: str) -> Query:
    return Query("endpointslices", namespace, f"kubernetes.io/service-name={name}")


APISERVER_ENDPOINTS = service_query("default", "kubernetes")


def pod_queries(own_namespace: str) -> dict[Query, tuple[str, dict[str, str]]]:
    """Each watch, with the label that tells its pods apart and what its values mean."""
    return {
        SYSTEM_PODS: ("component", _USUAL),
        Query("pods", "kube-system", _one_of("k8s-app", _USUAL)): ("k8s-app", _USUAL),
        **{
            Query("pods", namespace, f"app={app}"): ("app", {app: component})
            for namespace, (app, component) in _OPENSHIFT.items()
        },
        **{
            Query("pods", namespace, f"app=kubernetes,{_one_of('role', _GARDENER)}"): ("role", _GARDENER)
            for namespace in ("kube-system", own_namespace)
        },
    }


class Found(Struct, frozen=True):
    """A pod, the watch that holds it, and the container that is the component."""

    source: Query
    pod: Pod
    container: Container


def pods_of(component: str, inventory: Inventory) -> list[Found]:
    found = {(each.pod.namespace, each.pod.name): each for each in _search(component, inventory)}
    return [found[key] for key in sorted(found)]


def _search(component: str, inventory: Inventory) -> Iterator[Found]:
    for query, (key, meanings) in pod_queries(inventory.namespace).items():
        for pod in inventory.pods.get(query, ()):
            if meanings.get(pod.label(key)) == component and counts(pod, inventory):
                yield Found(query, pod, _main_container(component, pod))


def counts(pod: Pod, inventory: Inventory) -> bool:
    """Pods on their way out do not count, nor do per-node agents on nodes that are down."""
    node = (inventory.nodes or {}).get(pod.node)
    return bool(pod.containers) and not pod.leaving and not (pod.per_node and node and not node.ready)


def _main_container(component: str, pod: Pod) -> Container:
    def likeness(container: Container) -> tuple[bool, ...]:
        runs_it = any(word.rpartition("/")[2] == component for word in container.argv)
        return container.name == component, runs_it, container.probe is not None

    return max(pod.containers, key=likeness)
