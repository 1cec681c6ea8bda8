"""Plans each etcd store: its members, and the reads through the apiservers that need it."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from kubevitals.config.settings import EtcdSettings
from kubevitals.config.storage import StoreLayout, home_of, qualified
from kubevitals.discovery import catalog
from kubevitals.discovery.catalog import Found
from kubevitals.discovery.layouts import Claim, configured_stores, is_local
from kubevitals.discovery.members import (
    Mention,
    Mentions,
    client_urls,
    merge,
    ports_of,
    target_for,
    to_member,
)
from kubevitals.discovery.replicas import distinct, vanished
from kubevitals.model.facts import Inventory
from kubevitals.model.plan import Apiservers, Plan, Store
from kubevitals.model.states import EVENTS_STORE, MAIN_STORE, Kind
from kubevitals.model.targets import ApiserverTarget, EtcdTarget, StoreReadTarget

EVENTS, LEASES = ("", "events"), ("coordination.k8s.io", "leases")
READABLE = (("", "configmaps"), EVENTS, LEASES)  # what the shipped RBAC lets us read
_OVERRIDE_CHECK = re.compile(r"etcd-override-\d+")


class StoreFinder:
    def __init__(
        self, etcd: EtcdSettings, inventory: Inventory, claims: list[Claim], apiservers: Apiservers | None
    ) -> None:
        self._inventory, self._claims = inventory, claims
        self._tls = etcd.tls.resolve() if etcd.tls.ca_file or etcd.tls.cert_file else None
        self._configured = configured_stores(etcd)
        self._layouts = {store.name: store for claim in claims for store in claim.stores} | self._configured
        self._layout_is_known = bool(claims or etcd.overrides)
        if apiservers:
            self._layouts.setdefault(MAIN_STORE, StoreLayout(MAIN_STORE, ()))
            if not self._layout_is_known:
                self._layouts[EVENTS_STORE] = StoreLayout(EVENTS_STORE, (), (EVENTS,), check="")
        targets = apiservers.targets() if apiservers else []
        self._apiservers = tuple(each for each in targets if isinstance(each, ApiserverTarget))
        self._mentions = Mentions(inventory)
        self._pods = catalog.pods_of(catalog.ETCD, inventory)

    def find(self, previous: Plan) -> list[Store]:
        names = sorted(self._layouts, key=lambda name: (name != MAIN_STORE, name))
        stores = [self._store(self._layouts[name], previous) for name in names]
        if not self._layout_is_known:
            checks = sorted(filter(_OVERRIDE_CHECK.fullmatch, self._inventory.apiserver_checks))
            stores += [self._unmapped(check) for check in checks]
        return stores

    def _unmapped(self, check: str) -> Store:
        """A store that we know only as a line in the apiserver's health."""
        impact = "The resources that this override holds cannot be read or written."
        checks = tuple((apiserver, check) for apiserver in self._apiservers)
        return Store(name=check, kind=Kind.ETCD, impact=impact, checks=checks, apiservers=self._apiservers)

    def _store(self, layout: StoreLayout, previous: Plan) -> Store:
        before = previous.get(layout.name)
        membership = self._inventory.memberships.get(layout.name, ())
        mentions = merge([*map(self._mentions.of_member, membership), *self._mentions_of(layout)])
        members = [
            to_member(each, layout.name, self._tls) for each in mentions if each.member or not membership
        ]
        if not membership and isinstance(before, Store):
            gone = vanished(before.members, members, self._inventory)
            lost_pod = {each.node for each in before.members if each.tied_to_node} & set(
                self._inventory.nodes or ()
            )
            members = [
                replace(each, vanished=True, tied_to_node=True)
                if each.node in lost_pod and not each.pod
                else each
                for each in members
            ] + gone
        # An address that matches no member may be a load balancer, and our only way in.
        spare = (
            target_for(layout.name, url, self._tls)
            for each in mentions
            if not each.member
            for url in each.urls
        )
        endpoints = [member.target for member in members] + (list(spare) if membership else [])
        held = ", ".join(map(qualified, layout.resources))
        return Store(
            name=layout.name,
            kind=Kind.ETCD,
            impact=f"{held} cannot be read or written, and an apiserver that restarts may not come back."
            if held
            else "Nothing in the cluster can change. Running pods go on.",
            members=distinct(members),
            membership=membership,
            endpoints=tuple(dict.fromkeys(each for each in endpoints if isinstance(each, EtcdTarget))),
            reads=tuple(self._read(layout, each) for each, _ in self._users(layout)),
            apiservers=self._apiservers,
            checks=tuple((each, check) for each, check in self._users(layout) if check),
            resources=layout.resources,
            holds_leases=home_of(LEASES, self._layouts.values()) == layout.name,
            assumed=not layout.check,
            known_to_work=any(claim.pod.ready for claim in self._claims),
        )

    def _users(self, layout: StoreLayout) -> Iterator[tuple[ApiserverTarget, str]]:
        """Apiservers that use the store, each with its own name for the store's health check."""
        own = {claim.apiserver.target: claim.store(layout.name) for claim in self._claims}
        if not any(own.values()):  # only our flags name it
            own = {}
        # One without a claim, such as a load balancer, is a user only if all those with one are.
        default = layout if all(own.values()) else None
        for apiserver in self._apiservers:
            if store := own.get(apiserver, default):
                yield apiserver, store.check

    def _read(self, layout: StoreLayout, apiserver: ApiserverTarget) -> StoreReadTarget:
        readable = (each for each in READABLE if home_of(each, self._layouts.values()) == layout.name)
        group, resource = next(readable, None) or next(iter(layout.resources), ("", "serviceaccounts"))
        return StoreReadTarget(layout.name, apiserver.server, group, resource)

    def _mentions_of(self, layout: StoreLayout) -> Iterator[Mention]:
        if configured := self._configured.get(layout.name):
            yield from (self._mentions.of_url(url, ours=True) for url in configured.servers)
        for claim in self._claims:
            store = claim.store(layout.name)
            for url in store.servers if store else ():
                if configured and not is_local(url) and url not in configured.servers:
                    continue
                mention = self._mentions.of_url(url, claim.pod.node)
                if store and len(store.servers) == 1 and isinstance(claim.apiserver.target, ApiserverTarget):
                    mention.reads.append(self._read(layout, claim.apiserver.target))
                yield mention
        for found in self._pods:
            if self._home_of(found) == layout.name:
                yield self._mentions.of_pod(found, layout.servers)

    def _home_of(self, found: Found) -> str | None:
        """The store that an etcd pod belongs to: by its addresses, else by its name."""
        own = self._mentions.of_pod(found, ()).keys if client_urls(found) else set()
        named = [(store, claim.pod.node) for claim in self._claims for store in claim.stores]
        named += [(store, self._inventory.node_name) for store in self._configured.values()]
        for store, node in named:
            if any(own & self._mentions.of_url(url, node).keys for url in store.servers):
                return store.name
        guess = self._layouts.get(EVENTS_STORE if "events" in found.pod.name else MAIN_STORE)
        # On another port than the store's, it is somebody else's etcd.
        ports = [ports_of(client_urls(found)), ports_of(guess.servers if guess else ())]
        return guess.name if guess and (not all(ports) or ports[0] & ports[1]) else None
