"""Which stores there are, as each apiserver's command line and our own flags say."""

from msgspec import Struct

from kubevitals.config.settings import EtcdSettings
from kubevitals.config.storage import StoreLayout, lay_out, parse_overrides, parse_servers, qualified
from kubevitals.discovery import catalog
from kubevitals.discovery.commandline import flags_of
from kubevitals.discovery.controlplane import apiserver_replica
from kubevitals.model import addresses
from kubevitals.model.facts import Inventory
from kubevitals.model.objects import Pod
from kubevitals.model.plan import Replica
from kubevitals.model.states import APISERVER


class Claim(Struct, frozen=True):
    """One apiserver's word on the stores."""

    apiserver: Replica
    pod: Pod
    stores: tuple[StoreLayout, ...]

    def store(self, name: str) -> StoreLayout | None:
        return next((store for store in self.stores if store.name == name), None)


def is_local(url: str) -> bool:
    """Whether the address means a different thing on each host."""
    return addresses.is_socket(url) or addresses.is_loopback(addresses.split(url)[0])


def read_claims(inventory: Inventory, notes: list[str]) -> list[Claim]:
    claims = []
    for found in catalog.pods_of(APISERVER, inventory):
        flags, replica = flags_of(found.container), apiserver_replica(found, inventory)
        try:
            servers = parse_servers(flags.every("etcd-servers"))
            overrides = parse_overrides(flags.every("etcd-servers-overrides"))
        except ValueError as error:
            notes.append(f"Cannot read the etcd flags of the apiserver {replica.name}: {error}")
            continue
        if servers and (overrides or "etcd-servers-overrides" not in flags):
            claims.append(Claim(replica, found.pod, tuple(lay_out(servers, overrides))))
    return claims


def configured_stores(etcd: EtcdSettings) -> dict[str, StoreLayout]:
    stores = lay_out(parse_servers(etcd.servers), parse_overrides(etcd.overrides))
    return {store.name: store for store in stores if store.servers}


def disagreement(claims: list[Claim]) -> str:
    """A resource that apiservers keep in different stores: each then sees only a part of it."""
    homes = [
        {resource: each.name for each in claim.stores for resource in each.resources} for claim in claims
    ]
    for resource in sorted({resource for home in homes for resource in home}):
        overridden = [
            claim.apiserver.name for claim, home in zip(claims, homes, strict=True) if resource in home
        ]
        if len(overridden) < len(claims):
            others = [claim.apiserver.name for claim in claims if claim.apiserver.name not in overridden]
            return (
                f"{qualified(resource)} have a store of their own on {', '.join(overridden)}, "
                f"but are in the main store on {', '.join(others)}"
            )
    return ""


def differing_servers(claims: list[Claim]) -> list[str]:
    """Notes on stores for which apiservers list different servers, other than each its own host's."""
    lists: dict[str, dict[frozenset[str], str]] = {}
    for claim in claims:
        for store in claim.stores:
            if not all(is_local(url) or addresses.split(url)[0] == claim.pod.ip for url in store.servers):
                lists.setdefault(store.name, {})[frozenset(store.servers)] = claim.apiserver.name
    return [
        f"The apiservers disagree on the servers of {name}: "
        + "; ".join(f"{apiserver} names {', '.join(sorted(urls))}" for urls, apiserver in variants.items())
        for name, variants in lists.items()
        if len(variants) > 1
    ]
