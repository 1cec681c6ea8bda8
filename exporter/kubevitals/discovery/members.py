"""Works out an etcd store's members from addresses, pods and its own member list.

These name one member in many ways: 127.0.0.1:2379 on a host, that host's address, a pod, an ID.
Each mention has keys, and mentions that share a key are one member.
"""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from kubevitals.config.storage import parse_servers
from kubevitals.discovery.catalog import Found
from kubevitals.discovery.commandline import Flags, flags_of
from kubevitals.discovery.layouts import is_local
from kubevitals.discovery.replicas import presence_of
from kubevitals.model import addresses
from kubevitals.model.facts import Inventory
from kubevitals.model.objects import QUOTA_VARIABLE
from kubevitals.model.observations import Member
from kubevitals.model.plan import StoreMember
from kubevitals.model.targets import EtcdTarget, StoreReadTarget, Tls
from kubevitals.model.text import clean

DEFAULT_QUOTA = 2 * 1024**3


@dataclass(eq=False)
class Mention:
    keys: set[str] = field(default_factory=set)
    names: list[tuple[int, str]] = field(default_factory=list)  # the lowest rank wins
    urls: list[str] = field(default_factory=list)  # those that mean this member from where we are
    reads: list[StoreReadTarget] = field(default_factory=list)
    node: str = ""
    pod: Found | None = None
    member: Member | None = None

    def absorb(self, other: "Mention") -> None:
        self.keys |= other.keys
        self.names += other.names
        self.urls += other.urls
        self.reads += other.reads
        self.node = self.node or other.node
        self.pod = self.pod or other.pod
        self.member = self.member or other.member


def client_urls(found: Found) -> tuple[str, ...]:
    flags = flags_of(found.container)
    listed = [*flags.every("advertise-client-urls"), *flags.every("listen-client-urls")]
    return tuple(url for url in _valid(listed) if "0.0.0.0" not in url and "[::]" not in url)


def ports_of(urls: Iterable[str]) -> set[int]:
    return {addresses.split(url)[1] for url in urls if not addresses.is_socket(url)}


def _valid(urls: Iterable[str]) -> Iterator[str]:
    for url in urls:
        with contextlib.suppress(ValueError):
            yield from parse_servers([url])


class Mentions:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def of_url(self, url: str, node: str = "", *, ours: bool = False) -> Mention:
        """`node` is the host on which the address was written down; `ours` if that was here."""
        if is_local(url):
            node = self._inventory.node_name if ours else node
            reachable = ours or bool(node and node == self._inventory.node_name)
        else:
            host = addresses.split(url)[0]
            node, reachable = self._inventory.node_at.get(host, ""), True
        port = url if addresses.is_socket(url) else addresses.split(url)[1]
        mention = Mention(node=node, names=[(3, node)] if node else [(4, addresses.label(url))])
        if node:
            mention.keys.add(f"{node}:{port}")
        if reachable:
            mention.urls.append(url)
            mention.keys.add(addresses.label(url))
            if member_id := self._inventory.member_ids.get(url):
                mention.keys.add(f"id {member_id}")
        return mention

    def of_pod(self, found: Found, store_urls: Iterable[str]) -> Mention:
        pod, name = found.pod, flags_of(found.container).get("name")
        fallback = (2, pod.node if pod.static else pod.name)
        mention = Mention(
            {f"name {name or pod.name}"}, [(1, name) if name else fallback], node=pod.node, pod=found
        )
        urls = client_urls(found)
        for url in urls:
            if pod.host_network or not is_local(url):
                mention.absorb(self.of_url(url, pod.node))
        if not urls and pod.host_network:  # its addresses are in a file: it is the member on its host
            mention.keys |= {f"{pod.node}:{port}" for port in (2379, *ports_of(store_urls))}
        return mention

    def of_member(self, member: Member) -> Mention:
        name = member.name or f"{member.id:x}"
        mention = Mention({f"id {member.id}", f"name {name}"}, [(0, name)], member=member)
        for url in _valid(member.urls):
            if not is_local(url):
                mention.absorb(self.of_url(url))
        return mention


def merge(mentions: Iterable[Mention]) -> list[Mention]:
    merged: list[Mention] = []
    for mention in mentions:
        for other in list(merged):
            # One Service address can answer as any member, and must not weld them together.
            if mention.keys & other.keys and not (mention.member and other.member):
                merged.remove(other)
                mention.absorb(other)
        merged.append(mention)
    return merged


def target_for(store: str, url: str, tls: Tls | None) -> EtcdTarget | None:
    """None if the address wants TLS and we were given no credentials."""
    if url.startswith(("http://", "unix://")):
        return EtcdTarget(store, url, None)
    return None if url.startswith(("https://", "unixs://")) and not tls else EtcdTarget(store, url, tls)


def to_member(mention: Mention, store: str, tls: Tls | None) -> StoreMember:
    # Where both work, loopback is the address that etcd's certificate and firewall surely allow.
    urls = sorted(mention.urls, key=lambda url: not is_local(url))
    member, found = mention.member, mention.pod
    return StoreMember(
        name=clean(min(mention.names)[1], 200),
        target=next(filter(None, (target_for(store, url, tls) for url in urls)), None),
        why_no_target="we have no etcd credentials"
        if urls
        else f"it is named by a loopback address on {mention.node}",
        pod=presence_of(found) if found else None,
        node=mention.node,
        tied_to_node=bool(found and found.pod.static),
        id=member.id if member else None,
        learner=bool(member and member.learner),
        started=bool(member.name) if member else True,
        quota=_quota(found) if found else None,
        reads=tuple(dict.fromkeys(mention.reads)),
    )


def _quota(found: Found) -> int | None:
    """None if it cannot be seen: a file, or a variable from elsewhere, may set it."""
    flags, env = flags_of(found.container), dict(found.container.env)
    if "quota-backend-bytes" in flags:
        quota = flags.number("quota-backend-bytes")
    elif QUOTA_VARIABLE in env:
        quota = Flags({"quota": [env[QUOTA_VARIABLE]]}).number("quota")
    else:
        quota = 0 if "data-dir" in flags and "config-file" not in flags else None
    return DEFAULT_QUOTA if quota == 0 else quota
