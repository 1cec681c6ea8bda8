"""One cycle of repair: look, decide, write the ledger, act, report."""

import logging
import time
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from kubevitals.config.agent import AgentSettings
from kubevitals.kube.client import Client
from kubevitals.model import metrics
from kubevitals.model.metrics import Sample
from kubevitals.model.reasons import Failure, Problem
from kubevitals.verdicts.toggles import moment_of
from kubevitals.watchdog import bookkeeping as books
from kubevitals.watchdog.actions import Actions
from kubevitals.watchdog.clearance import RebootLock
from kubevitals.watchdog.keeper import Keeper
from kubevitals.watchdog.own_node import on_interfaces
from kubevitals.watchdog.policy import decide
from kubevitals.watchdog.records import Action, Clearance, Errand, Outcome, OwnNode, Seen, Streak, Unit
from kubevitals.watchdog.reports import Reporter

log = logging.getLogger(__name__)
CHORE_RETRY_SECONDS = 30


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
        self._keeper = Keeper(settings.state_dir, settings.repair)
        self._actions, self._reporter = Actions(client, name), Reporter(client, name)
        self._lock = RebootLock(client, namespace, name) if client else None
        self._clearance: Clearance | None = None
        self._chores_after = 0.0

    def note_poll(self, problem: Problem | None, took: float) -> None:
        keeper, before, now = self._keeper, self.streak, self._keeper.now()
        self.streak = books.after_poll(before, problem, now - took, now)
        keeper.ledger = books.after_streak(keeper.ledger, before, self.streak, self.settings, now)

    def note_node(self, own: OwnNode, *, after_gap: bool) -> None:
        keeper = self._keeper
        cluster_time = self._client.clock.now() if self._client else time.time()
        moment = moment_of(own.node, keeper.now(), cluster_time, after_gap=after_gap)
        keeper.ledger = books.after_node(keeper.ledger, own, moment, after_gap=after_gap)

    async def cycle(self) -> None:
        settings = self.settings
        if self._keeper.setup != (settings.state_dir, settings.repair):
            self._keeper.close()
            self._keeper, self.streak = (
                Keeper(settings.state_dir, settings.repair),
                replace(self.streak, counted=0, lasted=0),
            )
        if settings.repair == "off":
            return
        self._reporter.writes_events = settings.repair == "on"
        self._catch_up(settings)
        await self._keeper.tend()
        await self._take_a_step(settings)
        await self._reporter.send_events()

    def _catch_up(self, settings: AgentSettings) -> None:
        keeper, now = self._keeper, self._keeper.now()
        if own := self._own_node():  # a ledger that has only just been opened has not seen it
            self.note_node(own, after_gap=True)
        if books.reboot_is_overdue(keeper.ledger, settings, now):
            keeper.ledger = books.after_action(keeper.ledger, Action.REBOOT, succeeded=False)
            self._reporter.outcome(Action.REBOOT, Outcome.FAILED, "it was accepted, and did not happen")
        keeper.ledger = books.with_time(keeper.ledger, self._seen(None), settings, now)

    def _seen(self, unit: Unit | None) -> Seen:
        own = self._own_node()
        return Seen(
            streak=self.streak,
            node=own,
            local_ips=on_interfaces(self._keeper.ledger.internal_ips)
            if own and not own.node.internal_ips
            else (),
            ledger_fault=self._keeper.fault,
            unit=unit,
            clearance=self._clearance,
        )

    async def _take_a_step(self, settings: AgentSettings) -> None:
        keeper, unit = self._keeper, None
        while True:
            seen = self._seen(unit)
            decision = decide(seen, keeper.ledger, self.settings, keeper.now())
            if decision.step is Errand.READ_UNIT:
                unit = await self._actions.read_unit(settings.unit, keeper.now())
                self.streak = books.after_unit(self.streak, unit)
            elif decision.step is Errand.SEEK_CLEARANCE:
                await self._seek_clearance(settings)
                unit = None  # that took time
            else:
                break
        if self.settings is not settings:
            return  # reloaded while we were asking
        for withheld in decision.withheld:
            self._reporter.withheld(withheld, settings.repeat_reports)
        if isinstance(decision.step, Action):
            await self._act(decision.step, decision.finding, seen, settings)
        elif decision.step and time.monotonic() >= self._chores_after:
            await self._do_chore(decision.step)

    async def _seek_clearance(self, settings: AgentSettings) -> None:
        assert self._lock
        take = settings.repair == "on"
        obstacle = await self._lock.obstacle(settings.reboot, take=take)
        self._clearance = Clearance(self._keeper.now(), obstacle)
        if take and not obstacle:
            self._keeper.ledger = replace(self._keeper.ledger, holds_lease=True)

    async def _act(self, action: Action, finding: str, seen: Seen, settings: AgentSettings) -> None:
        keeper, before = self._keeper, self._keeper.ledger
        keeper.ledger = books.charge(before, action, settings, keeper.now())
        self._clearance = None
        if settings.repair != "on":
            keeper.ledger = books.after_dry_run(keeper.ledger, action)
            self._reporter.outcome(action, Outcome.DRY_RUN, finding)
            return
        if not await keeper.write():
            keeper.ledger = before  # the next cycle reports it as withheld
            return
        if action is Action.REBOOT:  # there may be no afterwards
            self._reporter.announce(action, "started", finding)
            await self._reporter.send_events()
        error = await self._actions.perform(action, seen, settings, keeper.ledger.boot_id)
        keeper.ledger = books.after_action(keeper.ledger, action, succeeded=error is None)
        self._reporter.outcome(
            action, Outcome.FAILED if error else Outcome.DONE, f"{finding}; {error}" if error else finding
        )

    async def _do_chore(self, errand: Errand) -> None:
        assert self._lock
        try:
            if errand is Errand.RELEASE_LEASE:
                self._clearance = None
                await self._lock.release()
                self._keeper.ledger = replace(self._keeper.ledger, holds_lease=False)
            else:
                await self._actions.editor.drop_mark()
        except Failure as failure:
            self._chores_after = time.monotonic() + CHORE_RETRY_SECONDS
            log.warning("cannot %s: %s", errand.name.lower().replace("_", " "), failure)

    def samples(self) -> Iterator[Sample]:
        keeper, settings = self._keeper, self.settings
        if settings.repair == "off":
            return
        yield from self._reporter.samples()
        yield metrics.REPAIR_LEDGER_OK(not keeper.fault, self._name)
        for action in Action:
            if books.limits_of(settings, action).enabled and not keeper.fault:
                yield metrics.REPAIR_BUDGET(
                    books.budget_left(keeper.ledger, action, settings, keeper.now()), self._name, action
                )

    def close(self) -> None:
        self._keeper.close()
