"""Runs the watches that the checks ask for."""

from collections.abc import Callable, Iterator

from kubevitals.core import metrics
from kubevitals.core.check import ObjectEvent
from kubevitals.core.facts import Setup, WatchStatus
from kubevitals.core.metrics import Sample
from kubevitals.core.objects import Query
from kubevitals.core.resources import LEASES
from kubevitals.kube.client import Client
from kubevitals.kube.watch import Pace, Watch
from kubevitals.runtime.tasks import TaskSet

# Leaders renew every 2 s, so this much silence is news, and a list of one namespace's Leases is small.
_LEASE_PACE = Pace(silence=5, deadline=5, relist=True)
_RARE_PACE = Pace(idle=60)
_LIST_ONLY_PACE = Pace(idle=300, streams=False)


class WatchCache:
    def __init__(
        self,
        client: Client | None,
        management: Client | None,
        on_object: Callable[[ObjectEvent], None],
        setup: Setup,
    ) -> None:
        self._client, self._management = client, management
        self._on_object, self._setup = on_object, setup
        self._watches: dict[Query, Watch] = {}
        self._tasks = TaskSet[Query]()

    def follow(self, queries: set[Query]) -> None:
        wanted = queries if self._client else set()
        self._watches = {query: self._watches.get(query) or self._new_watch(query) for query in wanted}
        self._tasks.follow(wanted, lambda query: self._watches[query].run())

    def _new_watch(self, query: Query) -> Watch:
        client = self._management if query.management else self._client
        assert client
        return Watch(client, query, self._pace(query), self._on_object)

    def _pace(self, query: Query) -> Pace:
        """Each open watch costs a TLS connection, which a fleet saves where it can."""
        if query.resource is LEASES:
            return _LEASE_PACE
        if not self._setup.in_fleet:
            return Pace()
        if query.static or (self._setup.one_shot and not query.shows_work):
            return _LIST_ONLY_PACE
        return _RARE_PACE if query.rare or self._setup.one_shot else Pace()

    async def close(self) -> None:
        await self._tasks.close()

    def statuses(self) -> dict[Query, WatchStatus]:
        return {query: watch.status() for query, watch in self._watches.items()}

    def awaited(self) -> set[Query]:
        return {query for query, watch in self._watches.items() if watch.is_awaited}

    def samples(self, now: float) -> Iterator[Sample]:
        ages: dict[str, float] = {}
        for query, watch in self._watches.items():
            if watch.confirmed_at is not None:
                name = query.resource.name
                ages[name] = max(now - watch.confirmed_at, ages.get(name, 0))
        for resource, age in sorted(ages.items()):
            yield metrics.WATCH_AGE(round(age, 3), resource)
