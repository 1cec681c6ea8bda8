"""Turns pods and endpoints into replicas with an address to probe."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from kubevitals.discovery.catalog import Found
from kubevitals.model import addresses
from kubevitals.model.facts import Inventory
from kubevitals.model.objects import Container, Endpoint, Query
from kubevitals.model.plan import Presence, Replica
from kubevitals.model.targets import Target

R = TypeVar("R", bound=Replica)
_EVERYWHERE = ("", "0.0.0.0", "::", "[::]")


class Listener(Struct, frozen=True, kw_only=True):
    """Where a pod's health endpoint is."""

    scheme: str
    port: int | None
    path: str = ""
    bind: str = ""  # the address that its flags give, if any
    bind_is_known: bool = False  # whether an empty `bind` means everywhere


def port_of(container: Container, port: int | str | None) -> int | None:
    if isinstance(port, str):
        port = int(port) if port.isdecimal() else dict(container.ports).get(port)
    return port if port and 0 < port < 65536 else None


def url_of(scheme: str, host: str, port: int, path: str = "") -> str:
    return f"{scheme.lower()}://{addresses.join(host, port)}" + (f"/{path.lstrip('/')}" if path else "")


def presence_of(found: Found) -> Presence:
    return Presence(found.source, found.pod.ready, found.pod.created, found.pod.has_been_ready)


def pod_replica(
    found: Found, listener: Listener, inventory: Inventory, target_at: Callable[[str], Target]
) -> Replica:
    pod = found.pod
    replica = Replica(
        name=pod.node if pod.static else pod.name,
        pod=presence_of(found),
        node=pod.node,
        tied_to_node=pod.static,
    )
    probe_host = found.container.probe.host if found.container.probe else ""
    bind = "" if listener.bind in _EVERYWHERE else listener.bind
    host = bind or probe_host or pod.ip
    may_refuse = False
    if addresses.is_loopback(host) and not (pod.host_network and pod.node == inventory.node_name):
        if bind:
            return replace(replica, why_no_target=f"it listens only on the loopback address of {pod.node}")
        # The kubelet asks on loopback, but the process may listen everywhere, as on kops.
        host, may_refuse = pod.ip, not listener.bind_is_known
    elif not addresses.is_ip(host):
        host = pod.ip
    if not (host and listener.port):
        return replace(replica, why_no_target="its pod shows no address and port")
    target = target_at(url_of(listener.scheme, host, listener.port, listener.path))
    return replace(replica, target=target, may_refuse=may_refuse)


def endpoints_of(
    query: Query, inventory: Inventory, port: str | None = None
) -> Iterator[tuple[Endpoint, int | None]]:
    """A Service's endpoints, once each though it has two address families, with the port to use."""
    seen = set()
    for each in sorted(
        inventory.slices.get(query, ()), key=lambda each: (":" in str(each.endpoints), each.name)
    ):
        ports = dict(each.ports)
        number = int(port) if port and port.isdecimal() else ports.get(port or next(iter(ports), ""))
        for endpoint in each.endpoints:
            if (key := endpoint.pod or endpoint.address) not in seen:
                seen.add(key)
                yield endpoint, number


def distinct(replicas: Iterable[R]) -> tuple[R, ...]:
    """In order of name, and no two with the same one: they would be one series twice."""
    named: dict[str, R] = {}
    for replica in replicas:
        name, number = replica.name, 1
        while name in named:
            number += 1
            name = f"{replica.name}-{number}"
        named[name] = replace(replica, name=name)
    return tuple(named[name] for name in sorted(named))


def vanished(previous: Iterable[R], current: Iterable[Replica], inventory: Inventory) -> list[R]:
    """Replicas that are gone while their Node remains. The others retire silently."""
    taken = {key for replica in current for key in (replica.name, replica.node)}
    return [
        replace(replica, vanished=True, pod=None)
        for replica in previous
        if replica.tied_to_node
        and replica.node in (inventory.nodes or {})
        and not {replica.name, replica.node} & taken
    ]
