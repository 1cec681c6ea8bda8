"""The targets, reasons and further watches of the admission check."""

from collections.abc import Mapping

from msgspec import Struct

from kubevitals.checks.admission.webhooks import NAME_LABEL, Webhook
from kubevitals.checks.shared.workloads import WireEvent, failed_webhook_in
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Endpoint, Query, Resource, Service, unplanned
from kubevitals.core.plan import Component, Replica
from kubevitals.core.reasons import ReasonCode
from kubevitals.core.resources import SERVICES
from kubevitals.core.targets import Target, Tls
from kubevitals.core.text import clean
from kubevitals.core.wire import LabelledMeta, Wire

ADMISSION = "admission"
LOCK_OUT = "webhook_can_lock_out"


class AdmissionReason(ReasonCode):
    WEBHOOK_FAILING = (
        "webhook_failing",
        "The apiserver cannot call an admission webhook.",
        "Fix the webhook's pods, Service or certificate, or set its failurePolicy to Ignore.",
    )


class WebhookTarget(Target, frozen=True):
    """A TLS handshake as the apiserver would make it. No request is sent."""

    url: str
    tls: Tls


class WebhookReplica(Replica, frozen=True, kw_only=True):
    webhook: Webhook
    service: Service | None = None
    endpoints: tuple[Endpoint, ...] = ()
    endpoints_changed: float = 0
    targets: tuple[WebhookTarget, ...] = ()


class Admission(Component, frozen=True, kw_only=True):
    replicas: tuple[WebhookReplica, ...] = ()
    sources: tuple[Query, ...] = ()
    namespaces: Query | None = None

    def targets(self) -> list[Target]:
        return list(dict.fromkeys(target for replica in self.replicas for target in replica.targets))

    def labels_of(self, namespace: str, facts: Facts) -> Mapping[str, str] | None:
        found = facts.watch(self.namespaces).items.get(namespace) if self.namespaces else None
        return None if found is None else {NAME_LABEL: namespace, **dict(found)}


class FailedCall(Struct, frozen=True):
    """A controller's report that it could not create an object, because a webhook could not be called."""

    webhook: str
    kind: str  # of the object that wanted it
    at: float
    count: int


def _failed_call(wire: WireEvent) -> FailedCall | None:
    webhook = failed_webhook_in(wire.message)
    return (
        FailedCall(webhook, clean(wire.involved_object.kind, 60), wire.time, wire.series.count or wire.count)
        if webhook
        else None
    )


class _Namespace(Wire):
    metadata: LabelledMeta


FAILED_CALLS = Query(
    Resource("events", "/api/v1", WireEvent, _failed_call, unplanned), fields="reason=FailedCreate"
)
NAMESPACES = Resource(
    "namespaces", "/api/v1", _Namespace, lambda wire: tuple(wire.metadata.labels.items()), unplanned
)
ALL_SERVICES = Query(SERVICES)
