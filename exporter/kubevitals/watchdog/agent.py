"""The agent's loops. Each runs by itself, so a slow repair or a dead apiserver holds up no poll."""

import asyncio
import time

from kubevitals.config.settings import Settings
from kubevitals.kube.client import Client
from kubevitals.kube.kubeconfig import Access
from kubevitals.kube.watch import Pace, Watch
from kubevitals.model import metrics
from kubevitals.model.objects import Query
from kubevitals.model.verdicts import Snapshot
from kubevitals.verdicts.chronicle import Chronicle
from kubevitals.watchdog.kubelet import KubeletPoller, judge_kubelet
from kubevitals.watchdog.own_node import OWN_NODE
from kubevitals.watchdog.records import OwnNode
from kubevitals.watchdog.repairer import Repairer

TICK_SECONDS = 1


class Agent:
    def __init__(self, settings: Settings, access: Access | None, node_name: str) -> None:
        self.snapshot: Snapshot | None = None
        self._settings, self._name = settings, node_name
        self._client = Client(access) if access else None
        self._watch: Watch[OwnNode] | None = None
        if self._client:
            self._watch = Watch(
                self._client, Query("nodes", fields=f"metadata.name={node_name}"), OWN_NODE, Pace()
            )
            self._watch.on_change = self._note_node
        namespace = settings.namespace or (access.namespace if access else "default")
        self._repairer = Repairer(settings.agent, self._client, namespace, node_name, self._own_node)
        self._poller = KubeletPoller(settings.agent)
        self._chronicle = Chronicle()
        self._started = time.monotonic()

    def reconfigure(self, settings: Settings) -> None:
        self._settings, self._repairer.settings = settings, settings.agent

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_polling(), name="poll")
            group.create_task(self._keep_repairing(), name="repair")
            group.create_task(self._keep_publishing(), name="publish")
            if self._watch:
                group.create_task(self._watch.run(), name="watch nodes")

    async def aclose(self) -> None:
        self._repairer.close()
        await self._poller.close()
        if self._client:
            await self._client.close()

    def _own_node(self) -> OwnNode | None:
        return self._watch.items.get(self._name) if self._watch and not self._watch.blindness else None

    def _note_node(self, _: OwnNode | None, own: OwnNode | None, listed: bool) -> None:
        if own:
            self._repairer.note_node(own, after_gap=listed)

    async def _keep_polling(self) -> None:
        while True:
            if self._poller.settings != self._settings.agent:
                await self._poller.close()
                self._poller = KubeletPoller(self._settings.agent)
            began = time.monotonic()
            problem = await self._poller.poll()
            took = time.monotonic() - began
            if self._poller.settings == self._settings.agent:
                self._repairer.note_poll(problem, took)
            await asyncio.sleep(max(self._settings.agent.interval - took, 0))

    async def _keep_repairing(self) -> None:
        # A pause on the Node must be seen before the first action, if the apiserver is there to tell.
        while self._watch and self._watch.is_awaited:
            await asyncio.sleep(0.1)
        while True:
            await self._repairer.cycle()
            await asyncio.sleep(self._settings.agent.interval)

    async def _keep_publishing(self) -> None:
        while True:
            self._publish()
            await asyncio.sleep(min(TICK_SECONDS, self._settings.agent.interval))

    def _publish(self) -> None:
        now, watch = time.monotonic(), self._watch
        verdict = judge_kubelet(
            self._name,
            self._repairer.streak,
            self._poller.last,
            has_worked=bool(self._chronicle.worked),
            is_young=now - self._started < self._settings.startup_grace,
        )
        self._chronicle.record([verdict], time.time())
        samples = list(self._repairer.samples())
        if watch and watch.confirmed_at is not None:
            samples.append(metrics.WATCH_AGE(round(now - watch.confirmed_at, 3), "nodes"))
        self.snapshot = Snapshot(
            time=time.time(),
            made_at=now,
            components=(verdict,),
            notes=self._notes(),
            changes=tuple(self._chronicle.changes),
            samples=tuple(samples),
        )

    def _notes(self) -> tuple[str, ...]:
        if self._own_node():
            return ()
        blind = self._watch.blindness if self._watch else None
        why = blind.detail if blind else "is --node-name right?" if self._watch else "there is no cluster"
        return (f"We cannot see the Node {self._name} ({why}), so the only repair possible is a restart.",)
