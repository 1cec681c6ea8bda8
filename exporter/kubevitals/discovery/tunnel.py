"""Recognises the way from the apiservers to the nodes, and where the canary may go."""

from msgspec.structs import replace

from kubevitals.config.settings import TunnelSettings
from kubevitals.discovery import catalog
from kubevitals.discovery.commandline import flags_of
from kubevitals.model.facts import Inventory
from kubevitals.model.objects import NODES, Query
from kubevitals.model.plan import Apiservers, Itinerary, Replica, Tunnel
from kubevitals.model.states import APISERVER, SSH_CHECK, TUNNEL, Kind
from kubevitals.model.targets import ApiserverTarget, CanaryTarget, SshSyncTarget

_METHODS = {"auto": ("pod", "node"), "pod": ("pod",), "node": ("node",), "off": ()}


def queries(settings: TunnelSettings, namespace: str) -> list[Query]:
    own_pods = Query("pods", namespace, "app.kubernetes.io/name=kubevitals")
    return [own_pods] if "pod" in _METHODS[settings.canary] else []


def find_tunnel(
    settings: TunnelSettings, inventory: Inventory, apiservers: Apiservers, *, has_konnectivity: bool
) -> Tunnel:
    flags = [flags_of(found.container) for found in catalog.pods_of(APISERVER, inventory)]
    if SSH_CHECK in inventory.apiserver_checks or any(each.get("ssh-user") for each in flags):
        kind = "ssh"
    elif has_konnectivity:
        kind = "konnectivity"
    else:  # RKE2 and Gardener give the egress flag for tunnels of their own
        kind = "other" if any("egress-selector-config-file" in each for each in flags) else "direct"
    paths = [_path(each) for each in (*apiservers.replicas, apiservers.entrance)]
    canaries = {path.name: path.target for path in paths if isinstance(path.target, CanaryTarget)}
    needed = (NODES, *queries(settings, inventory.namespace)) if _METHODS[settings.canary] else ()
    unlisted = next((query for query in needed if query in inventory.unlisted), None)
    return Tunnel(
        name=TUNNEL,
        kind=Kind.TUNNEL,
        impact="Logs, exec, attach and port-forward fail, and so may webhooks and aggregated APIs.",
        type=kind,
        paths=tuple(paths[:-1]),
        entrance=paths[-1],
        itinerary=Itinerary() if unlisted else _itinerary(settings, inventory, tunnelled=kind != "direct"),
        unlisted=unlisted,
        grace=settings.startup_grace,
        ssh_syncs={
            name: SshSyncTarget(TUNNEL, each.server) for name, each in canaries.items() if kind == "ssh"
        },
        # Only GCE's provider can install a key. With no pods to read, SSH means GKE.
        keys_can_sync=all(each.get("cloud-provider") == "gce" for each in flags),
    )


def _path(apiserver: Replica) -> Replica:
    target = apiserver.target
    return replace(
        apiserver, target=CanaryTarget(TUNNEL, target.server) if isinstance(target, ApiserverTarget) else None
    )


def _itinerary(settings: TunnelSettings, inventory: Inventory, *, tunnelled: bool) -> Itinerary:
    nodes = inventory.nodes or {}
    # Not `.ready`: this runs at each change of any node, and the call would be most of its cost.
    ready = [node.name for node in nodes.values() if node.status == "True"]
    own = (pod for query in queries(settings, inventory.namespace) for pod in inventory.pods.get(query, ()))
    return Itinerary(
        methods=_METHODS[settings.canary] if ready else (),
        nodes=tuple(ready),
        pods={
            pod.node: pod
            for pod in own
            if (node := nodes.get(pod.node)) and node.ready and pod.containers and not pod.leaving
        },
        tunnelled=tunnelled,
    )
