"""Finds the apiservers, and the components that elect a leader."""

from msgspec.structs import replace

from kubevitals.discovery import catalog
from kubevitals.discovery.catalog import APISERVER_ENDPOINTS, APISERVERS, Builtin, Found
from kubevitals.discovery.commandline import flags_of
from kubevitals.discovery.replicas import (
    Listener,
    distinct,
    endpoints_of,
    pod_replica,
    port_of,
    url_of,
    vanished,
)
from kubevitals.model import addresses
from kubevitals.model.facts import Inventory
from kubevitals.model.objects import SYSTEM_LEASES, Query
from kubevitals.model.plan import Apiservers, Component, Election, Replica, Replicated
from kubevitals.model.states import APISERVER, CLOUD_CONTROLLER_MANAGER, SCHEDULER, Kind
from kubevitals.model.targets import ApiserverTarget, HttpTarget, Target

_OPENSHIFT_SCHEDULER = "openshift-kube-scheduler"


def earlier_replicas(previous: Component | None) -> tuple[Replica, ...]:
    return previous.replicas if isinstance(previous, Replicated) else ()


def _listener(found: Found, builtin: Builtin) -> Listener:
    flags, probe = flags_of(found.container), found.container.probe
    scheme = probe.scheme.lower() if probe else "https"
    port = port_of(found.container, probe.port if probe else None)
    return Listener(
        scheme=scheme,
        port=port or port_of(found.container, flags.number("secure-port")) or builtin.port,
        path=probe.path if probe else "/healthz",
        bind=flags.get("bind-address" if scheme == "https" else "address"),
        # A file or a variable may hold a bind address that we cannot see.
        bind_is_known=bool(flags.get("bind-address")) or not ("bind-address" in flags or "config" in flags),
    )


def apiserver_replica(found: Found, inventory: Inventory) -> Replica:
    listener = replace(_listener(found, APISERVERS), path="")
    if listener.scheme != "https":  # an old insecure port, or a sidecar that answers probes for it
        flags = flags_of(found.container)
        port = port_of(found.container, flags.number("secure-port")) or APISERVERS.port
        listener = Listener(scheme="https", port=port, bind=flags.get("bind-address"), bind_is_known=True)
    return pod_replica(found, listener, inventory, lambda url: ApiserverTarget(APISERVER, url))


def find_apiservers(inventory: Inventory, previous: Component | None) -> Apiservers:
    assert inventory.server
    pods = catalog.pods_of(APISERVER, inventory)
    replicas = [apiserver_replica(found, inventory) for found in pods]
    claimed = {
        key for each in pods for key in (each.pod.ip, flags_of(each.container).get("advertise-address"))
    }
    for endpoint, port in endpoints_of(APISERVER_ENDPOINTS, inventory):
        node = inventory.node_at.get(endpoint.address, "")
        if port and endpoint.address not in claimed and all(node != each.pod.node for each in pods):
            target = ApiserverTarget(APISERVER, url_of("https", endpoint.address, port))
            name = addresses.join(endpoint.address, port)
            replicas.append(Replica(name=name, target=target, node=node, tied_to_node=bool(node)))
    return Apiservers(
        name=APISERVER,
        kind=Kind.CONTROL_PLANE,
        impact=APISERVERS.impact,
        replicas=distinct([*replicas, *vanished(earlier_replicas(previous), replicas, inventory)]),
        entrance=Replica(name=addresses.label(inventory.server), target=ApiserverTarget(APISERVER, None)),
    )


def find_elected(builtin: Builtin, inventory: Inventory, previous: Component | None) -> Replicated | None:
    """None if there has never been a sign of it."""

    def target_at(url: str) -> Target:
        return HttpTarget(builtin.name, url if "?" in url else f"{url}?verbose", may_be_expired=True)

    pods = catalog.pods_of(builtin.name, inventory)
    replicas = [pod_replica(found, _listener(found, builtin), inventory, target_at) for found in pods]
    election = _election(builtin.name, pods)
    if not pods and isinstance(previous, Replicated):
        election = previous.election
    left_a_lease = election and election.lease in inventory.leases.get(election.leases, ())
    was_seen = isinstance(previous, Replicated) and previous.seen
    sources = (catalog.SYSTEM_PODS, SYSTEM_LEASES)
    # While we cannot look, we must not pass over in silence what every cluster has.
    cannot_look = SYSTEM_LEASES in inventory.forbidden or not inventory.unlisted.isdisjoint(sources)
    hidden = cannot_look and builtin.name != CLOUD_CONTROLLER_MANAGER
    if not (pods or left_a_lease or was_seen or hidden):
        return None
    return Replicated(
        name=builtin.name,
        kind=Kind.CONTROL_PLANE,
        impact=builtin.impact,
        replicas=distinct([*replicas, *vanished(earlier_replicas(previous), replicas, inventory)]),
        sources=sources,
        election=election,
        seen=bool(pods or left_a_lease or was_seen),
    )


def _election(name: str, pods: list[Found]) -> Election | None:
    if not pods:
        return Election(SYSTEM_LEASES, name)
    flags = flags_of(pods[0].container)
    if flags.is_false("leader-elect") or "leases" not in flags.get("leader-elect-resource-lock", "leases"):
        return None
    in_openshift = name == SCHEDULER and pods[0].pod.namespace == _OPENSHIFT_SCHEDULER
    namespace = flags.get(
        "leader-elect-resource-namespace", _OPENSHIFT_SCHEDULER if in_openshift else "kube-system"
    )
    # Cloud providers rename their Lease in code, and a file can rename any.
    certain = "leader-elect" in flags and "config" not in flags and name != CLOUD_CONTROLLER_MANAGER
    return Election(Query("leases", namespace), flags.get("leader-elect-resource-name", name), certain)
