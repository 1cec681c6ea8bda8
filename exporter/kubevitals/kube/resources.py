"""The resources that we watch: where each lives, and the few fields of it that are decoded."""

import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any, Generic, TypeVar

from msgspec import Struct, field

from kubevitals.kube.pods import WirePod, pod_record
from kubevitals.kube.wire import (
    Condition,
    LabelledMeta,
    Meta,
    Port,
    Reference,
    Wire,
    ready_condition,
    seconds,
)
from kubevitals.model.objects import Endpoint, EndpointSlice, Lease, Node

T = TypeVar("T")


class Resource(Struct, Generic[T], frozen=True):
    api: str
    wire: type[Any]  # has `metadata`
    keep: Callable[[Any], T]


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
    metadata: LabelledMeta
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
    target_ref: Reference = field(default_factory=Reference)
    conditions: _EndpointConditions = field(default_factory=_EndpointConditions)


class _Slice(Wire):
    metadata: Meta
    endpoints: list[_Endpoint] | None = None
    ports: list[Port] | None = None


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
    "pods": Resource("/api/v1", WirePod, pod_record),
    "nodes": Resource("/api/v1", _Node, lambda wire: node_record(wire.metadata, wire.status)),
    "leases": Resource("/apis/coordination.k8s.io/v1", WireLease, lease_record),
    "endpointslices": Resource("/apis/discovery.k8s.io/v1", _Slice, _slice),
}
