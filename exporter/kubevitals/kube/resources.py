"""The resources that we watch: where each lives, and the few fields of it that are decoded."""

import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from kubevitals.model.objects import Container, Endpoint, EndpointSlice, HttpGet, Lease, Node, Pod

T = TypeVar("T")
_FIRST_STATUS_SECONDS = 5


class Resource(Struct, Generic[T], frozen=True):
    api: str
    wire: type[Any]  # has `metadata`
    keep: Callable[[Any], T]


def seconds(stamp: datetime | None) -> float:
    return stamp.timestamp() if stamp else 0


class Wire(Struct, rename="camel", kw_only=True, gc=False):
    """A part of an object as the apiserver sends it."""


class Meta(Wire):
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


def ready_condition(conditions: list[Condition] | None) -> Condition:
    return next((each for each in conditions or () if each.type == "Ready"), Condition())


class _Reference(Wire):
    kind: str = ""
    name: str = ""


class _LabelledMeta(Meta):
    namespace: str = ""
    labels: dict[str, str] = {}


class _MirrorMark(Wire):
    mirror: str | None = field(name="kubernetes.io/config.mirror", default=None)


class _PodMeta(_LabelledMeta):
    annotations: _MirrorMark = field(default_factory=_MirrorMark)
    owner_references: list[_Reference] = []
    deletion_timestamp: str | None = None


class _FieldRef(Wire):
    field_path: str = ""


class _ValueFrom(Wire):
    field_ref: _FieldRef = field(default_factory=_FieldRef)


class _Variable(Wire):
    name: str
    value: str | None = None
    value_from: _ValueFrom = field(default_factory=_ValueFrom)


class _Port(Wire):
    name: str = ""
    container_port: int = 0
    port: int = 0


class _Probe(Wire):
    http_get: HttpGet | None = None


class _Container(Wire):
    name: str
    command: list[str] = []
    args: list[str] = []
    env: list[_Variable] = []
    ports: list[_Port] = []
    readiness_probe: _Probe | None = None
    liveness_probe: _Probe | None = None
    startup_probe: _Probe | None = None


class _PodSpec(Wire):
    node_name: str = ""
    host_network: bool = False
    containers: list[_Container] = []


class _PodStatus(Wire):
    phase: str = ""
    start_time: datetime | None = None
    pod_ip: str = field(name="podIP", default="")
    host_ip: str = field(name="hostIP", default="")
    conditions: list[Condition] | None = None


class _Pod(Wire):
    metadata: _PodMeta
    spec: _PodSpec = field(default_factory=_PodSpec)
    status: _PodStatus = field(default_factory=_PodStatus)


def _container(wire: _Container, pod: _Pod) -> Container:
    downward = {
        "status.podIP": pod.status.pod_ip,
        "status.hostIP": pod.status.host_ip,
        "spec.nodeName": pod.spec.node_name,
        "metadata.name": pod.metadata.name,
    }
    argv = (*wire.command, *wire.args)
    values = (
        (each.name, each.value or downward.get(each.value_from.field_ref.field_path)) for each in wire.env
    )
    probes = (wire.readiness_probe, wire.liveness_probe, wire.startup_probe)
    return Container(
        name=sys.intern(wire.name),
        argv=tuple(map(sys.intern, argv)),  # a DaemonSet repeats them on every node
        env=tuple((name, value) for name, value in values if value and any(name in word for word in argv)),
        ports=tuple((port.name, port.container_port) for port in wire.ports),
        probe=next((probe.http_get for probe in probes if probe and probe.http_get), None),
    )


def _pod(wire: _Pod) -> Pod:
    meta, static = wire.metadata, wire.metadata.annotations.mirror is not None
    finished = not static and wire.status.phase in ("Succeeded", "Failed")
    ready = ready_condition(wire.status.conditions)
    # A pod begins as not Ready; if it last turned so well after its start, it was Ready in between.
    began = max(seconds(meta.creation_timestamp), seconds(wire.status.start_time))
    return Pod(
        name=meta.name,
        namespace=sys.intern(meta.namespace),
        labels=tuple((sys.intern(key), sys.intern(value)) for key, value in meta.labels.items()),
        created=seconds(meta.creation_timestamp),
        node=wire.spec.node_name,
        ip=wire.status.pod_ip,
        host_network=wire.spec.host_network,
        ready=ready.status == "True",
        has_been_ready=seconds(ready.last_transition_time) > began + _FIRST_STATUS_SECONDS,
        static=static,
        per_node=any(owner.kind == "DaemonSet" for owner in meta.owner_references),
        leaving=finished or meta.deletion_timestamp is not None,
        containers=tuple(_container(each, wire) for each in wire.spec.containers),
    )


class Address(Wire):
    type: str = ""
    address: str = ""


class NodeStatus(Wire):
    conditions: list[Condition] | None = None
    addresses: list[Address] | None = None


class _Node(Wire):
    metadata: Meta
    status: NodeStatus = field(default_factory=NodeStatus)


def node_record(meta: Meta, status: NodeStatus) -> Node:
    ready, found = ready_condition(status.conditions), status.addresses or ()
    return Node(
        name=meta.name,
        uid=meta.uid,
        created=seconds(meta.creation_timestamp),
        status=sys.intern(ready.status),
        reason=sys.intern(ready.reason[:100]),
        since=seconds(ready.last_transition_time),
        internal_ips=tuple(each.address for each in found if each.type == "InternalIP"),
        external_ips=tuple(each.address for each in found if each.type == "ExternalIP"),
    )


class _LeaseSpec(Wire):
    holder_identity: str | None = None
    lease_duration_seconds: int | None = None
    renew_time: datetime | None = None


class WireLease(Wire):
    metadata: _LabelledMeta
    spec: _LeaseSpec = field(default_factory=_LeaseSpec)


def lease_record(wire: WireLease) -> Lease:
    labels = wire.metadata.labels
    is_identity = labels.get("apiserver.kubernetes.io/identity") == "kube-apiserver"
    return Lease(
        name=wire.metadata.name,
        holder=wire.spec.holder_identity or "",
        duration=wire.spec.lease_duration_seconds or 15,
        renewed=seconds(wire.spec.renew_time),
        apiserver_host=labels.get("kubernetes.io/hostname", wire.metadata.name) if is_identity else "",
    )


class _EndpointConditions(Wire):
    ready: bool | None = None
    terminating: bool | None = None


class _Endpoint(Wire):
    addresses: list[str] = []
    node_name: str = ""
    target_ref: _Reference = field(default_factory=_Reference)
    conditions: _EndpointConditions = field(default_factory=_EndpointConditions)


class _Slice(Wire):
    metadata: Meta
    endpoints: list[_Endpoint] | None = None
    ports: list[_Port] | None = None


def _slice(wire: _Slice) -> EndpointSlice:
    endpoints = tuple(
        Endpoint(each.addresses[0], each.target_ref.name, each.node_name, each.conditions.ready is not False)
        for each in wire.endpoints or ()
        if each.addresses and not each.conditions.terminating
    )
    return EndpointSlice(
        wire.metadata.name, endpoints, tuple((each.name, each.port) for each in wire.ports or ())
    )


RESOURCES: dict[str, Resource[Any]] = {
    "pods": Resource("/api/v1", _Pod, _pod),
    "nodes": Resource("/api/v1", _Node, lambda wire: node_record(wire.metadata, wire.status)),
    "leases": Resource("/apis/coordination.k8s.io/v1", WireLease, lease_record),
    "endpointslices": Resource("/apis/discovery.k8s.io/v1", _Slice, _slice),
}
