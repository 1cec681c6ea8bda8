"""Finds the apiservers."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubevitals.checks.apiserver.model import Apiservers
from kubevitals.checks.shared.commandline import flags_of
from kubevitals.checks.shared.pods import APISERVERS, Found, pods_of
from kubevitals.checks.shared.replicas import (
    Listener,
    control_plane_listener,
    endpoints_of,
    pod_replica,
    port_of,
    url_of,
    with_vanished,
)
from kubevitals.core import addresses
from kubevitals.core.facts import Facts
from kubevitals.core.plan import Replica
from kubevitals.core.resources import service_query
from kubevitals.core.states import APISERVER, Capability
from kubevitals.core.targets import ApiserverTarget

APISERVER_ENDPOINTS = service_query("default", "kubernetes")


def apiserver_replica(found: Found, facts: Facts) -> Replica:
    listener = replace(control_plane_listener(found, APISERVERS.port), path="")
    if listener.scheme != "https":  # an old insecure port, or a sidecar that answers probes for it
        flags = flags_of(found.container)
        port = port_of(found.container, flags.number("secure-port")) or APISERVERS.port
        listener = Listener(scheme="https", port=port, bind=flags.get("bind-address"), bind_is_known=True)
    return pod_replica(found, listener, facts, lambda url: _target(url, facts))


def _target(url: str, facts: Facts) -> ApiserverTarget:
    """A fleet does not probe the kubeconfig's address twice when it is also a replica's."""
    return ApiserverTarget(APISERVER, None if facts.setup.in_fleet and url == facts.setup.server else url)


def find_apiservers(facts: Facts) -> Apiservers:
    assert facts.setup.server
    pods = pods_of(APISERVER, facts)
    replicas = [apiserver_replica(found, facts) for found in pods]
    # A hosted control plane advertises its load balancer, which is no replica.
    if not any(found.source.management for found in pods):
        replicas += _without_pods(pods, facts)
    target = ApiserverTarget(APISERVER, None)
    return Apiservers(
        name=APISERVER,
        impact=APISERVERS.impact,
        replicas=with_vanished(APISERVER, replicas, facts),
        other_targets=(target,),
        kubeconfig_endpoint=Replica(name=addresses.label(facts.setup.server), target=target),
        provides=(Capability.API,),
        needs=(Capability.STORAGE,),
        seen_through=(),
        on_control_plane=True,
    )


def _without_pods(pods: Sequence[Found], facts: Facts) -> Iterator[Replica]:
    """Apiservers that show only as endpoints of the `kubernetes` Service."""
    taken = {key for each in pods for key in (each.pod.ip, flags_of(each.container).get("advertise-address"))}
    nodes = {each.pod.node for each in pods}
    for endpoint, port in endpoints_of(APISERVER_ENDPOINTS, facts):
        node = facts.node_at.get(endpoint.address, "")
        if port and endpoint.address not in taken and node not in nodes:
            target = _target(url_of("https", endpoint.address, port), facts)
            name = addresses.join(endpoint.address, port)
            yield Replica(name=name, target=target, node=node, tied_to_node=bool(node))
