"""One cycle of repair: look, decide, write the ledger, act, report."""

import logging
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from kubevitals.config.agent import AgentSettings
from kubevitals.core.metrics import Sample
from kubevitals.core.reasons import Failure, Problem
from kubevitals.core.toggles import moment_of
from kubevitals.kube.client import Client
from kubevitals.watchdog import bookkeeping
from kubevitals.watchdog.actions import Actions
from kubevitals.watchdog.ledger_store import LedgerStore
from kubevitals.watchdog.metrics import REPAIR_BUDGET, REPAIR_LEDGER_OK
from kubevitals.watchdog.own_node import on_interfaces
from kubevitals.watchdog.policy import decide
from kubevitals.watchdog.reboot_lock import RebootLock
from kubevitals.watchdog.records import (
    Action,
    Housekeeping,
    Outcome,
    OwnNode,
    RebootPermission,
    Seen,
    Streak,
    Unit,
)
from kubevitals.watchdog.reports import Reporter

log = logging.getLogger(__name__)
HOUSEKEEPING_RETRY_SECONDS = 30


class Repairer:
    def __init__(
        self,
        settings: AgentSettings,
        client: Client | None,
        namespace: str,
        name: str,
        own_node: Callable[[], OwnNode | None],
    ) -> None:
        self.settings = settings
        self.streak = Streak()
        self._client, self._name, self._own_node = client, name, own_node
        self._store = LedgerStore(settings.state_dir, settings.repair)
        self._actions, self._reporter = Actions(client, name), Reporter(client, name)
        self._lock = RebootLock(client, namespace, name) if client else None
        self._permission: RebootPermission | None = None
        self._housekeeping_after = 0.0

    def note_poll(self, problem: Problem | None, took: float) -> None:
        store, before, now = self._store, self.streak, self._store.now()
        self.streak = bookkeeping.after_poll(before, problem, now - took, now)
        store.ledger = bookkeeping.after_streak(store.ledger, before, self.streak, self.settings, now)

    def note_node(self, own: OwnNode, *, after_gap: bool) -> None:
        store = self._store
        cluster_time = self._client.clock.now() if self._client else time.time()
        moment = moment_of(own.node, store.now(), cluster_time, after_gap=after_gap)
        store.ledger = bookkeeping.after_node(store.ledger, own, moment, after_gap=after_gap)

    async def cycle(self) -> None:
        settings = self.settings
        if self._store.setup != (settings.state_dir, settings.repair):
            self._store.close()
            self._store, self.streak = (
                LedgerStore(settings.state_dir, settings.repair),
                replace(self.streak, counted=0, lasted=0),
            )
        if settings.repair == "off":
            return
        self._reporter.writes_events = settings.repair == "on"
        self._catch_up(settings)
        await self._store.sync()
        await self._take_a_step(settings)
        await self._reporter.send_events()

    def _catch_up(self, settings: AgentSettings) -> None:
        store, now = self._store, self._store.now()
        if own := self._own_node():  # a ledger that has only just been opened has not seen it
            self.note_node(own, after_gap=True)
        if bookkeeping.reboot_is_overdue(store.ledger, settings, now):
            store.ledger = bookkeeping.after_action(store.ledger, Action.REBOOT, succeeded=False)
            self._reporter.outcome(Action.REBOOT, Outcome.FAILED, "it was accepted, and did not happen")
        store.ledger = bookkeeping.with_time(store.ledger, self._seen(None), settings, now)

    def _seen(self, unit: Unit | None) -> Seen:
        own = self._own_node()
        return Seen(
            streak=self.streak,
            node=own,
            local_ips=on_interfaces(self._store.ledger.internal_ips)
            if own and not own.node.internal_ips
            else (),
            ledger_fault=self._store.fault,
            unit=unit,
            permission=self._permission,
        )

    async def _take_a_step(self, settings: AgentSettings) -> None:
        store, unit = self._store, None
        while True:
            seen = self._seen(unit)
            decision = decide(seen, store.ledger, self.settings, store.now())
            if decision.step is Housekeeping.READ_UNIT:
                unit = await self._actions.read_unit(settings.unit, store.now())
                self.streak = bookkeeping.after_unit(self.streak, unit)
            elif decision.step is Housekeeping.ASK_PERMISSION:
                await self._ask_permission(settings)
                unit = None  # that took time
            else:
                break
        if self.settings is not settings:
            return  # reloaded in the meantime
        for withheld in decision.withheld:
            self._reporter.withheld(withheld, settings.repeat_reports)
        if isinstance(decision.step, Action):
            await self._act(decision.step, decision.finding, seen, settings)
        elif decision.step and time.monotonic() >= self._housekeeping_after:
            await self._do_housekeeping(decision.step)

    async def _ask_permission(self, settings: AgentSettings) -> None:
        assert self._lock
        take = settings.repair == "on"
        obstacle = await self._lock.obstacle(settings.reboot, take=take)
        self._permission = RebootPermission(self._store.now(), obstacle)
        if take and not obstacle:
            self._store.ledger = replace(self._store.ledger, holds_lease=True)

    async def _act(self, action: Action, finding: str, seen: Seen, settings: AgentSettings) -> None:
        store, before = self._store, self._store.ledger
        store.ledger = bookkeeping.charge(before, action, settings, store.now())
        self._permission = None
        if settings.repair != "on":
            store.ledger = bookkeeping.after_dry_run(store.ledger, action)
            self._reporter.outcome(action, Outcome.DRY_RUN, finding)
            return
        if not await store.write():
            store.ledger = before  # the next cycle reports it as withheld
            return
        if action is Action.REBOOT:  # there may be no afterwards
            self._reporter.announce(action, "started", finding)
            await self._reporter.send_events()
        error = await self._actions.perform(action, seen, settings, store.ledger.boot_id)
        store.ledger = bookkeeping.after_action(store.ledger, action, succeeded=error is None)
        self._reporter.outcome(
            action, Outcome.FAILED if error else Outcome.DONE, f"{finding}; {error}" if error else finding
        )

    async def _do_housekeeping(self, task: Housekeeping) -> None:
        assert self._lock
        try:
            if task is Housekeeping.RELEASE_LEASE:
                self._permission = None
                await self._lock.release()
                self._store.ledger = replace(self._store.ledger, holds_lease=False)
            else:
                await self._actions.editor.drop_mark()
        except Failure as failure:
            self._housekeeping_after = time.monotonic() + HOUSEKEEPING_RETRY_SECONDS
            log.warning("cannot %s: %s", task.name.lower().replace("_", " "), failure)

    def samples(self) -> Iterator[Sample]:
        store, settings = self._store, self.settings
        if settings.repair == "off":
            return
        yield from self._reporter.samples()
        yield REPAIR_LEDGER_OK(not store.fault, self._name)
        for action in Action:
            if bookkeeping.limits_of(settings, action).enabled and not store.fault:
                yield REPAIR_BUDGET(
                    bookkeeping.budget_left(store.ledger, action, settings, store.now()), self._name, action
                )

    def close(self) -> None:
        self._store.close()
