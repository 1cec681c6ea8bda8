"""The whole of discovery: what to watch, and the plan that follows from what the watches hold."""

from msgspec.structs import replace

from kubevitals.config.settings import Settings
from kubevitals.discovery import catalog, konnectivity, layouts, tunnel
from kubevitals.discovery.controlplane import find_apiservers, find_elected
from kubevitals.discovery.custom import bare, find_custom, query_for
from kubevitals.discovery.stores import StoreFinder
from kubevitals.model import limits
from kubevitals.model.facts import Inventory
from kubevitals.model.objects import NODES, SYSTEM_LEASES, Query
from kubevitals.model.plan import Component, Plan, Replicated
from kubevitals.model.text import clean


def queries(settings: Settings, namespace: str, plan: Plan) -> set[Query]:
    elections = (each.election for each in plan.components if isinstance(each, Replicated))
    return {
        NODES,
        SYSTEM_LEASES,
        catalog.APISERVER_ENDPOINTS,
        *catalog.pod_queries(namespace),
        *konnectivity.QUERIES,
        *tunnel.queries(settings.tunnel, namespace),
        *filter(None, map(query_for, settings.components)),
        *(election.leases for election in elections if election),
    }


def discover(settings: Settings, inventory: Inventory, previous: Plan) -> Plan:
    notes: list[str] = []
    if unlisted := ", ".join(sorted({query.resource for query in inventory.unlisted})):
        notes.append(
            f"The apiserver has not listed {unlisted} for us, so components and replicas may be missing."
        )
    found = {each.name: each for each in _built_in(settings, inventory, previous, notes) if each}
    for wanted in settings.components:
        if custom := find_custom(wanted, inventory, previous.get(wanted.name)):
            found[wanted.name] = custom
            continue
        found.pop(wanted.name, None)
        if wanted.name not in settings.expect:
            notes.append(
                f"Nothing has matched {wanted.name} yet. List it under `expect` if that is an outage."
            )
    sources = {wanted.name: query_for(wanted) for wanted in settings.components}
    for name in settings.expect:
        if name not in found:
            found[name] = bare(name, (sources.get(name) or catalog.SYSTEM_PODS,))
    kept = [component for name, component in found.items() if name not in settings.ignore]
    return Plan(tuple(_within_limit(kept, inventory.file_limit)), tuple(clean(note, 1000) for note in notes))


def _built_in(
    settings: Settings, inventory: Inventory, previous: Plan, notes: list[str]
) -> list[Component | None]:
    claims = layouts.read_claims(inventory, notes)
    notes += layouts.differing_servers(claims)
    if not inventory.server:
        return [*StoreFinder(settings.etcd, inventory, claims, None).find(previous)]
    apiservers = find_apiservers(inventory, previous.get(catalog.APISERVERS.name))
    parts = konnectivity.find_parts(inventory, previous)
    return [
        *StoreFinder(settings.etcd, inventory, claims, apiservers).find(previous),
        replace(apiservers, disagreement=layouts.disagreement(claims)),
        *(find_elected(each, inventory, previous.get(each.name)) for each in catalog.ELECTED),
        *parts,
        tunnel.find_tunnel(settings.tunnel, inventory, apiservers, has_konnectivity=bool(parts)),
    ]


def _within_limit(components: list[Component], file_limit: int | None) -> list[Component]:
    """Refuses the largest components until the rest fit, so one wide selector cannot blind us."""
    sizes = {each.name: max(len(each.targets()), len(getattr(each, "replicas", ()))) for each in components}
    most, why = limits.TARGETS, ""
    if file_limit and file_limit - limits.SPARE_FILES < most:
        most = max(file_limit - limits.SPARE_FILES, file_limit // 4)
        why = f", because kubevitals may open only {file_limit} files; raise its `ulimit -Hn`"
    while sum(sizes.values()) > most:
        largest = max(sizes, key=sizes.__getitem__)
        refusal = f"its {sizes.pop(largest)} targets are past the limit of {most}{why}"
        components = [
            Replicated(name=each.name, kind=each.kind, impact=each.impact, refusal=refusal, seen=True)
            if each.name == largest
            else each
            for each in components
        ]
    return components
