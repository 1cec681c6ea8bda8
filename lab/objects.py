"""Nodes and Pods for hosts that have no kubelet."""

from datetime import UTC, datetime

from lab.api import Api, Json

NODES = "/api/v1/nodes"
NODE_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


def now(*, micro: bool = False) -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


def pods_path(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"


def ready_condition(status: str, reason: str = "") -> Json:
    reason = reason or ("KubeletReady" if status == "True" else "KubeletNotReady")
    times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
    return {"type": "Ready", "status": status, "reason": reason, **times}


def create_node(api: Api, name: str, ip: str, labels: Json | None = None, ready: str = "True") -> None:
    status = {
        "addresses": [{"type": "InternalIP", "address": ip}, {"type": "ExternalIP", "address": ip}],
        "conditions": [ready_condition(ready)],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {"bootID": "first-boot"},
        "capacity": {"cpu": "64", "memory": "256Gi", "pods": "5000"},
    }
    api.create(NODES, {"metadata": {"name": name, "labels": labels or {}}, "status": status})


def bulky_node(name: str, ip: str) -> Json:
    """About 10 kB, most of it the list of images, as on a busy node."""
    pressures = ("MemoryPressure", "DiskPressure", "PIDPressure")
    conditions = [{**ready_condition("False", f"KubeletHasNo{each}"), "type": each} for each in pressures]
    images = [
        {
            "names": [f"images.invalid/team/app-{n}@sha256:{n:064x}", f"images.invalid/team/app-{n}:1.0"],
            "sizeBytes": 10**8,
        }
        for n in range(50)
    ]
    status = {
        "addresses": [{"type": "InternalIP", "address": ip}, {"type": "Hostname", "address": name}],
        "conditions": [*conditions, ready_condition("True")],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "images": images,
    }
    labels = {f"labels.invalid/key-{n}": f"value-{n}" for n in range(12)}
    return {"metadata": {"name": name, "uid": name, "labels": labels}, "status": status}


def set_node_ready(api: Api, name: str, status: str, reason: str = "") -> None:
    patch = {"status": {"conditions": [ready_condition(status, reason)]}}
    api.patch(f"{NODES}/{name}/status", patch, "strategic-merge")


def flap(api: Api, name: str) -> None:
    """Five returns to Ready, quicker than any scrape."""
    for status in ("False", "True") * 5:
        set_node_ready(api, name, status)


def is_ready(item: Json) -> bool:
    conditions = item["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def create_pod(
    api: Api,
    name: str,
    node: str,
    ip: str | None,
    labels: Json,
    container: Json | None = None,
    *,
    namespace: str = "kube-system",
    static: bool = False,
) -> str:
    """Make a pod on the host's network and return its path. With an address it is marked running."""
    if not static:
        api.ensure(f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "default"}})
    annotations = {"kubernetes.io/config.mirror": "lab"} if static else {}
    spec = {
        "nodeName": node,
        "hostNetwork": True,
        "automountServiceAccountToken": False,
        "tolerations": [{"operator": "Exists"}],
        "containers": [{"name": "main", "image": "lab.invalid/none", **(container or {})}],
    }
    metadata = {"name": name, "labels": labels, "annotations": annotations}
    api.create(pods_path(namespace), {"metadata": metadata, "spec": spec})
    path = f"{pods_path(namespace)}/{name}"
    if ip:
        api.patch(f"{path}/status", {"status": {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}]}})
        set_pod_ready(api, path, ready=True)
    return path


def set_pod_ready(api: Api, path: str, *, ready: bool) -> None:
    condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": now()}
    api.patch(f"{path}/status", {"status": {"conditions": [condition]}})
