"""The loop: discover, probe, judge, publish."""

import asyncio
import time

from kubevitals.config.settings import Settings
from kubevitals.discovery import planner
from kubevitals.engine.lessons import Lessons
from kubevitals.engine.mirror import Mirror
from kubevitals.engine.runner import Runner
from kubevitals.kube.client import Client
from kubevitals.kube.kubeconfig import Access
from kubevitals.model.facts import Facts, Inventory
from kubevitals.model.objects import NODES, Node
from kubevitals.model.plan import Plan
from kubevitals.model.reasons import Reason
from kubevitals.model.targets import ApiserverTarget, Target
from kubevitals.model.verdicts import Snapshot
from kubevitals.probes.base import Surroundings
from kubevitals.probes.registry import probe_for
from kubevitals.verdicts.chronicle import Chronicle
from kubevitals.verdicts.judge import judge
from kubevitals.verdicts.nodes import NodeHistory

TICK_SECONDS = 1
FIRST_LIST_SECONDS = 6  # how long the first verdicts wait for the first lists


class Monitor:
    def __init__(
        self, settings: Settings, access: Access | None, node_name: str = "", file_limit: int | None = None
    ) -> None:
        self._file_limit = file_limit
        self.snapshot: Snapshot | None = None
        self._settings, self._access, self._node_name = settings, access, node_name
        self._client = Client(access) if access else None
        self._nodes = NodeHistory()
        self._mirror = Mirror(self._client, self._note_node)
        surroundings = self._surroundings = Surroundings(access, lambda: self._namespace, lambda: self._plan)
        self._runner = Runner(
            lambda target: probe_for(target, surroundings), settings.interval, settings.timeout
        )
        self._lessons, self._chronicle = Lessons(), Chronicle()
        self._inventory: Inventory | None = None
        self._plan = Plan()
        self._targets: set[Target] = set()
        self._started = time.monotonic()

    async def aclose(self) -> None:
        await asyncio.gather(self._runner.close(), self._mirror.close())
        if self._client:
            await self._client.close()

    @property
    def _namespace(self) -> str:
        return self._settings.namespace or (self._access.namespace if self._access else "default")

    def _cluster_time(self) -> float:
        return self._client.clock.now() if self._client else time.time()

    def _note_node(self, old: Node | None, new: Node | None, listed: bool) -> None:
        if new:
            self._nodes.see(new, time.monotonic(), self._cluster_time(), after_gap=listed)
        elif old:
            self._nodes.forget(old.name)

    def reconfigure(self, settings: Settings) -> None:
        self._settings, self._inventory = settings, None
        self._runner.interval, self._runner.timeout = settings.interval, settings.timeout

    async def run(self) -> None:
        while True:
            await self.step()
            await asyncio.sleep(min(TICK_SECONDS, self._settings.interval) if self.snapshot else 0.05)

    async def look_once(self, seconds: float) -> Snapshot:
        """Steps until nothing is awaited, or time is up."""
        self._surroundings.one_shot = True
        deadline = time.monotonic() + seconds
        while True:
            replanned = await self.step()
            if self.snapshot and (
                time.monotonic() > deadline or not (replanned or self._awaits(self.snapshot))
            ):
                return self.snapshot
            await asyncio.sleep(0.05)

    def _awaits(self, snapshot: Snapshot) -> bool:
        reasons = {verdict.reason for verdict in snapshot.components}
        reasons |= {each.reason for verdict in snapshot.components for each in verdict.replicas}
        unanswered = self._targets - self._runner.tracks.keys()
        return bool(unanswered) or Reason.PENDING in reasons or bool(self._mirror.awaited())

    async def step(self) -> bool:
        """Publish a new snapshot. Returns whether the plan had to be made again."""
        replanned = self._discover()
        if self._client:
            probed = {
                t.server: k.problem for t, k in self._runner.tracks.items() if isinstance(t, ApiserverTarget)
            }
            working = sorted(server for server, problem in probed.items() if server and not problem)
            failing = {
                s for s, problem in probed.items() if problem and problem.reason is not Reason.FORBIDDEN
            }
            await self._client.note_probes(working, failing)
        # Verdicts on half an inventory could resolve a page that should stay open.
        listing = self._mirror.awaited() - {NODES} and time.monotonic() - self._started < FIRST_LIST_SECONDS
        if self.snapshot or not listing:
            self._publish(self._surroundings.one_shot)
        return replanned

    def _discover(self) -> bool:
        mirror, lessons = self._mirror, self._lessons
        mirror.follow(planner.queries(self._settings, self._namespace, self._plan))
        lessons.learn(self._runner.tracks, self._targets)
        inventory = Inventory(
            server=self._access.server if self._access else None,
            namespace=self._namespace,
            node_name=self._node_name,
            file_limit=self._file_limit,
            pods=mirror.contents("pods"),
            slices=mirror.contents("endpointslices"),
            leases=mirror.lease_names(),
            nodes=mirror.nodes(),
            node_at=mirror.node_at(),
            forbidden=mirror.forbidden(),
            unlisted=mirror.unlisted(),
            memberships=lessons.memberships,
            member_ids=lessons.member_ids,
            apiserver_checks=lessons.apiserver_checks,
        )
        if inventory == self._inventory:
            return False
        self._plan = planner.discover(self._settings, inventory, self._plan)
        self._inventory, self._targets = inventory, self._plan.targets()
        self._runner.follow(self._targets)
        return True

    def _publish(self, one_shot: bool) -> None:
        facts = Facts(
            now=time.monotonic(),
            cluster_time=self._cluster_time(),
            started=self._started,
            one_shot=one_shot,
            startup_grace=self._settings.startup_grace,
            tracks=self._runner.tracks,
            nodes=self._mirror.nodes() or {},
            leases=self._mirror.lease_views(),
            blind=self._mirror.blind(),
            worked=self._chronicle.worked,
        )
        verdicts = judge(self._plan, facts)
        if not one_shot:
            self._chronicle.record(verdicts, time.time())
        self.snapshot = Snapshot(
            time=time.time(),
            made_at=facts.now,
            components=verdicts,
            notes=self._plan.notes,
            nodes=self._nodes.report(facts, self._settings.nodes.toggle_window) if self._client else None,
            changes=tuple(self._chronicle.changes),
            samples=(
                *self._runner.samples(),
                *self._mirror.samples(),
                *self._chronicle.samples(),
                *self._surroundings.samples(),
            ),
        )
