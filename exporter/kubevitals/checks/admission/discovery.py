"""Finds the webhooks, their Services and the addresses to probe."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

from msgspec.structs import replace

from kubevitals.checks.admission.model import (
    ADMISSION,
    ALL_SERVICES,
    FAILED_CALLS,
    NAMESPACES,
    Admission,
    WebhookReplica,
    WebhookTarget,
)
from kubevitals.checks.admission.webhooks import CONFIGURATIONS, NAME_LABEL, Webhook
from kubevitals.checks.shared.replicas import distinct, url_of
from kubevitals.core import addresses
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Endpoint, EndpointSlice, Query, Service
from kubevitals.core.plan import Plan
from kubevitals.core.resources import SERVICE_LABEL, SLICES
from kubevitals.core.states import APISERVER, Capability
from kubevitals.core.targets import Tls

PROBED_ENDPOINTS = 3


def all_webhooks(facts: Facts) -> Iterator[Webhook]:
    for query in CONFIGURATIONS:
        for _, webhooks in sorted(facts.watch(query).items.items()):
            yield from webhooks


def _slices_query(webhooks: Sequence[Webhook]) -> Query | None:
    """One watch for all of them, so that requests do not grow with the number of webhooks."""
    names = sorted({each.service.name for each in webhooks if each.service})
    return Query(SLICES, labels=f"{SERVICE_LABEL} in ({','.join(names)})") if names else None


def _namespaces_query(webhooks: Sequence[Webhook]) -> Query | None:
    names = sorted({"kube-system", *(each.service.namespace for each in webhooks if each.service)})
    is_needed = any(each.fails_closed and each.namespace_selector for each in webhooks)
    return Query(NAMESPACES, labels=f"{NAME_LABEL} in ({','.join(names)})") if is_needed else None


def queries_for(webhooks: Sequence[Webhook]) -> Iterator[Query]:
    if webhooks:
        yield FAILED_CALLS
    if slices := _slices_query(webhooks):
        yield from (ALL_SERVICES, slices)
    if namespaces := _namespaces_query(webhooks):
        yield namespaces


def find_admission(facts: Facts, earlier: Plan) -> Admission:
    webhooks = list(all_webhooks(facts))
    query = _slices_query(webhooks)
    slices: dict[str, list[EndpointSlice]] = defaultdict(list)
    for each in facts.objects(query) if query else ():
        slices[each.service].append(each)
    on_apiserver_host = any(
        each.node == facts.setup.node_name != "" for each in earlier.replicas_of(APISERVER)
    )
    replicas = (
        _by_service(each, slices[str(each.service)], facts)
        if each.service
        else _by_url(each, facts, on_apiserver_host)
        for each in webhooks
    )
    return Admission(
        name=ADMISSION,
        replicas=distinct(replicas),
        sources=(*CONFIGURATIONS, *((ALL_SERVICES, query) if query else ())),
        namespaces=_namespaces_query(webhooks),
        needs=(Capability.API,),
    )


def _by_url(webhook: Webhook, facts: Facts, on_apiserver_host: bool) -> WebhookReplica:
    replica = WebhookReplica(name=webhook.name, webhook=webhook)
    if not (webhook.address and facts.may_reach_pods):
        return replica
    host = addresses.split(webhook.address)[0]
    if addresses.is_loopback(host) and not on_apiserver_host:
        return replica
    return replace(replica, targets=(_target(webhook, f"https://{webhook.address}", host),))


def _by_service(webhook: Webhook, slices: Sequence[EndpointSlice], facts: Facts) -> WebhookReplica:
    assert webhook.service
    service: Service | None = facts.watch(ALL_SERVICES).items.get(str(webhook.service))
    served = list(_endpoints(service, webhook.service.port, slices)) if service else []
    urls = sorted(url_of("https", endpoint.address, port) for endpoint, port in served if endpoint.ready)
    name = f"{webhook.service.name}.{webhook.service.namespace}.svc"
    return WebhookReplica(
        name=webhook.name,
        webhook=webhook,
        service=service,
        endpoints=tuple(endpoint for endpoint, _ in served),
        endpoints_changed=max((each.changed for each in slices), default=0),
        targets=tuple(_target(webhook, url, name) for url in urls[:PROBED_ENDPOINTS] if facts.may_reach_pods),
    )


def _endpoints(
    service: Service, number: int, slices: Sequence[EndpointSlice]
) -> Iterator[tuple[Endpoint, int]]:
    names = {name for name, port in service.ports if port == number}
    for each in slices:
        yield from product(each.endpoints, [port for name, port in each.ports if name in names])


def _target(webhook: Webhook, url: str, name: str) -> WebhookTarget:
    return WebhookTarget(ADMISSION, url, Tls(ca=webhook.ca or None, server_name=name))
