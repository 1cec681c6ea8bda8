"""One cluster's loop: discover, probe, judge, publish."""

import asyncio
import time
from collections.abc import Iterable

from msgspec.structs import replace

from kubevitals.checks import CHECKS
from kubevitals.core.check import Check
from kubevitals.core.clock import Clock
from kubevitals.core.facts import Setup
from kubevitals.core.observations import ProbeStatus
from kubevitals.core.reasons import Reason
from kubevitals.core.resources import NODES
from kubevitals.core.settings import Settings
from kubevitals.core.targets import ApiserverTarget
from kubevitals.core.text import some
from kubevitals.core.verdicts import Snapshot
from kubevitals.kube.client import Client
from kubevitals.kube.kubeconfig import Access
from kubevitals.kube.probing import ProbeContext
from kubevitals.runtime.scheduler import ProbeScheduler
from kubevitals.runtime.state import ClusterState
from kubevitals.runtime.watch_cache import WatchCache

TICK_SECONDS = 1
FLEET_TICK_SECONDS = 2.5
FIRST_LIST_SECONDS = 6  # how long the first verdicts wait for the first lists


class SystemClock:
    def __init__(self, client: Client | None) -> None:
        self.monotonic, self.wall = time.monotonic, time.time
        self.cluster = client.clock.now if client else time.time


class Monitor:
    def __init__(
        self,
        settings: Settings,
        access: Access | None,
        setup: Setup | None = None,
        *,
        management: Client | None = None,
        checks: Iterable[Check] = CHECKS,
    ) -> None:
        setup = setup or Setup()
        if access:
            setup = replace(
                setup,
                name=setup.name or access.name,
                server=access.server,
                namespace=access.namespace,
                behind_proxy=bool(access.proxy),
            )
        self.snapshot: Snapshot | None = None
        self._client = Client(access, takes_turns=setup.in_fleet) if access else None
        self._clock: Clock = SystemClock(self._client)
        self._state = ClusterState(checks, settings, setup, self._clock)
        self._watches = WatchCache(self._client, management, self._state.on_object, setup)
        self._probe_context = ProbeContext(access, self._state.facts)
        self._scheduler = ProbeScheduler(self._state, self._probe_context)
        self._started: float | None = None

    async def aclose(self) -> None:
        await asyncio.gather(self._scheduler.close(), self._watches.close())
        if self._client:
            await self._client.close()

    def reconfigure(self, settings: Settings) -> None:
        self._state.reconfigure(settings)

    async def run(self) -> None:
        tick = FLEET_TICK_SECONDS if self._state.setup.in_fleet else TICK_SECONDS
        while True:
            await self.step()
            await asyncio.sleep(min(tick, self._state.settings.interval) if self.snapshot else tick / 20)

    async def look_once(self, seconds: float) -> Snapshot:
        """Steps until nothing is awaited, or time is up."""
        deadline = self._clock.monotonic() + seconds
        while True:
            replanned = await self.step()
            if self._clock.monotonic() > deadline:
                return self._as_unfinished(self.snapshot or self._state.judge())
            if self.snapshot and not (replanned or self._awaited(self.snapshot)):
                return self.snapshot
            await asyncio.sleep(0.3 if self._state.setup.in_fleet else 0.05)

    def _awaited(self, snapshot: Snapshot) -> set[str]:
        """The components and resources that have not answered yet."""
        names = {target.component for target in self._state.plan.targets() - self._state.probes.keys()}
        names |= {query.resource.name for query in self._watches.awaited()}
        names |= {each.name for each in snapshot.not_checked if each.reason is Reason.PENDING}
        return names | {
            verdict.name
            for verdict in snapshot.components
            if Reason.PENDING in (verdict.reason, *(replica.reason for replica in verdict.replicas))
        }

    def _as_unfinished(self, snapshot: Snapshot) -> Snapshot:
        if not (awaited := self._awaited(snapshot)):
            return snapshot
        note = f"Time ran out while waiting for {some(sorted(awaited))}. To wait longer, add `--timeout 60s`."
        return replace(snapshot, notes=(*snapshot.notes, note))

    async def step(self) -> bool:
        """Publishes a new snapshot. Returns whether the plan had to be made again."""
        state, now = self._state, self._clock.monotonic()
        self._started = self._started or now
        if self._client:
            await self._note_apiservers(self._client)
        state.on_watches(self._watches.statuses())
        if replanned := state.discover():
            self._watches.follow(state.queries)
            self._scheduler.follow(state.plan.targets())
        # Verdicts on half of the lists could resolve a page that should stay open.
        listing = self._watches.awaited() - {NODES} and now - self._started < FIRST_LIST_SECONDS
        if self.snapshot or not listing:
            snapshot = state.judge()
            own = (
                *self._scheduler.samples(),
                *self._watches.samples(snapshot.made_at),
                *self._probe_context.samples(),
            )
            self.snapshot = replace(snapshot, samples=(*snapshot.samples, *own))
        return replanned

    async def _note_apiservers(self, client: Client) -> None:
        probes = self._state.probes.items()
        statuses = {target.server: status for target, status in probes if type(target) is ApiserverTarget}
        working = sorted(server for server, status in statuses.items() if server and not status.problem)
        failing = {
            server
            for server, status in statuses.items()
            if status.problem and status.problem.reason is not Reason.FORBIDDEN
        }
        await client.note_probes(working, failing)
        # If many clusters of a fleet are down, their watches' retries cost more than all else.
        if self._state.setup.in_fleet:
            client.note_outage(bool(statuses) and all(map(_is_unanswered, statuses.values())))


def _is_unanswered(status: ProbeStatus) -> bool:
    return status.problem is not None and status.reply is None
