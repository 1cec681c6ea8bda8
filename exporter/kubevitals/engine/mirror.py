"""Our copy of the cluster: the watches that discovery asks for, and what they hold."""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from kubevitals.kube.client import Client
from kubevitals.kube.resources import RESOURCES
from kubevitals.kube.watch import Pace, Watch
from kubevitals.model import metrics
from kubevitals.model.facts import LeaseSight, LeaseView
from kubevitals.model.metrics import Sample
from kubevitals.model.objects import NODES, Lease, Node, Query
from kubevitals.model.reasons import Problem, Reason

# Leaders renew every 2 s, so this much silence is news, and a list of one namespace's Leases is small.
_LEASE_PACE = Pace(silence=5, deadline=5, relist=True)


class Mirror:
    def __init__(
        self, client: Client | None, on_node: Callable[[Node | None, Node | None, bool], None]
    ) -> None:
        self._client, self._on_node = client, on_node
        self._wanted: set[Query] = set()
        self._watches: dict[Query, Watch[Any]] = {}
        self._tasks: dict[Query, asyncio.Task[None]] = {}
        self._sights: dict[Query, dict[str, LeaseSight]] = {}
        self._node_at: dict[str, str] | None = None
        self._copies: dict[Query, tuple[int, Any]] = {}

    def follow(self, queries: set[Query]) -> None:
        self._wanted = queries
        for query in self._watches.keys() - queries:
            self._tasks.pop(query).cancel()
            for held in (self._watches, self._sights, self._copies):
                held.pop(query, None)
        for query in queries - self._watches.keys() if self._client else ():
            assert self._client
            pace = _LEASE_PACE if query.resource == "leases" else Pace()
            watch = self._watches[query] = Watch(self._client, query, RESOURCES[query.resource], pace)
            if query.resource == "leases":
                watch.on_change = partial(_note_lease, self._sights.setdefault(query, {}))
            elif query == NODES:
                watch.on_change = self._note_node
            self._tasks[query] = asyncio.create_task(watch.run(), name=f"watch {query.resource}")

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        self.follow(set())
        await asyncio.gather(*tasks, return_exceptions=True)

    def contents(self, resource: str) -> dict[Query, tuple[Any, ...]]:
        """Objects by watch. A watch that has not changed gives the same tuple, which compares at once."""
        return {
            query: self._copy(query, as_dict=False) for query in self._watches if query.resource == resource
        }

    def nodes(self) -> dict[str, Node] | None:
        watch = self._watches.get(NODES)
        return self._copy(NODES, as_dict=True) if watch and watch.confirmed_at is not None else None

    def node_at(self) -> dict[str, str]:
        """Kept between calls: readiness changes all the time, and addresses hardly ever."""
        if self._node_at is None:
            nodes = (self.nodes() or {}).values()
            self._node_at = {key: node.name for node in nodes for key in _keys(node)}
        return self._node_at

    def _note_node(self, old: Node | None, new: Node | None, listed: bool) -> None:
        if _keys(old) != _keys(new):
            self._node_at = None
        self._on_node(old, new, listed)

    def _copy(self, query: Query, *, as_dict: bool) -> Any:
        watch = self._watches[query]
        if query not in self._copies or self._copies[query][0] != watch.revision:
            self._copies[query] = (
                watch.revision,
                dict(watch.items) if as_dict else tuple(watch.items.values()),
            )
        return self._copies[query][1]

    def lease_names(self) -> dict[Query, frozenset[str]]:
        return {query: frozenset(sights) for query, sights in self._sights.items()}

    def lease_views(self) -> dict[Query, LeaseView]:
        return {
            query: LeaseView(sights, watch.fresh_since, watch.confirmed_at)
            for query, sights in self._sights.items()
            if (watch := self._watches[query]).confirmed_at is not None and not watch.blindness
        }

    def blind(self) -> dict[Query, Problem]:
        if self._client is None:
            return dict.fromkeys(self._wanted, Problem(Reason.OUT_OF_REACH, "no cluster was found"))
        return {query: problem for query, watch in self._watches.items() if (problem := watch.blindness)}

    def forbidden(self) -> frozenset[Query]:
        return frozenset(
            query for query, watch in self._watches.items() if watch.was_forbidden and watch.blindness
        )

    def unlisted(self) -> frozenset[Query]:
        never = (query for query, watch in self._watches.items() if watch.confirmed_at is None)
        return frozenset(never) - self.forbidden()

    def awaited(self) -> set[Query]:
        return {query for query, watch in self._watches.items() if watch.is_awaited}

    def samples(self) -> Iterator[Sample]:
        oldest: dict[str, float] = {}
        for query, watch in self._watches.items():
            if watch.confirmed_at is not None:
                oldest[query.resource] = min(
                    watch.confirmed_at, oldest.get(query.resource, watch.confirmed_at)
                )
        for resource, confirmed_at in sorted(oldest.items()):
            yield metrics.WATCH_AGE(round(time.monotonic() - confirmed_at, 3), resource)


def _keys(node: Node | None) -> tuple[str, ...]:
    return (node.name, *node.internal_ips, *node.external_ips) if node else ()


def _note_lease(sights: dict[str, LeaseSight], old: Lease | None, new: Lease | None, listed: bool) -> None:
    if new:
        sights[new.name] = LeaseSight(new, time.monotonic(), changed=old is not None or not listed)
    elif old:
        del sights[old.name]
