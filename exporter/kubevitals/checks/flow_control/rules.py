"""Judges whether requests starve."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from kubevitals.checks.flow_control.model import (
    DUMP_PATH,
    PRIORITY_LEVELS,
    FlowReason,
    FlowReply,
    FlowTarget,
    LevelCounts,
)
from kubevitals.core.context import RuleContext
from kubevitals.core.evidence import LOST_REQUESTS
from kubevitals.core.facts import Facts
from kubevitals.core.observations import ProbeStatus
from kubevitals.core.plan import Component
from kubevitals.core.reasons import Reason
from kubevitals.core.states import APISERVER, Capability, Evidence, State
from kubevitals.core.targets import ApiserverTarget, Target
from kubevitals.core.text import some
from kubevitals.core.verdicts import Concern, Finding, NotChecked, Result

STARVED_SHARE = 0.1
_EVERYTHING = (Capability.API, Capability.LEASE_WRITES, Capability.WORKLOAD_WRITES)
# What the default levels carry.
_CARRIED = {
    "leader-election": Capability.LEASE_WRITES,
    "node-high": Capability.LEASE_WRITES,
    "workload-high": Capability.WORKLOAD_WRITES,
}


def judge_flow_control(component: Component, context: RuleContext) -> Iterator[Result]:
    facts = context.facts
    statuses = {target: status for target in component.targets() if (status := facts.status(target))}
    if any(status.problem and status.problem.reason is Reason.FORBIDDEN for status in statuses.values()):
        yield NotChecked(component.name, Reason.FORBIDDEN, f"grant get on {DUMP_PATH}")
        return
    found = [
        _by_own_requests(target, status, facts) or _by_counts(status, facts)
        for target, status in statuses.items()
    ]
    for concern in filter(None, found):
        # Clients still have the other apiservers.
        state = concern.finding.state if all(found) else State.DEGRADED
        yield replace(concern, finding=replace(concern.finding, state=state))


def _overloaded(state: State, message: str, breaks: Iterable[Capability]) -> Concern:
    finding = Finding(state, FlowReason.OVERLOADED, Evidence.PROBE, message)
    # Requests that wait for a dead etcd fill every level too.
    return Concern(APISERVER, finding, tuple(breaks), needs=(Capability.STORAGE,))


def _by_own_requests(target: Target, status: ProbeStatus, facts: Facts) -> Concern | None:
    """kubevitals is not exempt, and its own level is starved."""
    assert isinstance(target, FlowTarget)
    reason, reply = status.problem and status.problem.reason, status.reply_as(FlowReply)
    if reason is Reason.THROTTLED and reply and reply.own_level:
        names = {uid: name for name, uid in facts.watch(PRIORITY_LEVELS).items.items()}
        level = names.get(reply.own_level, f"with the UID {reply.own_level}")
        message = f"the priority level {level} rejects every request of kubevitals (HTTP 429)"
        return _overloaded(State.UNHEALTHY, message, _EVERYTHING)
    health = facts.status(ApiserverTarget(APISERVER, target.server))
    if reason is Reason.TIMEOUT and health and not health.problem and _both_current(health, status, facts):
        message = "its health check answers, but ordinary requests wait in a queue until they time out"
        return _overloaded(State.DEGRADED, message, [Capability.API])
    return None


def _both_current(health: ProbeStatus, flow: ProbeStatus, facts: Facts) -> bool:
    """After a freeze, the health check can pass again before this probe is repeated."""
    return facts.one_shot or (flow.at > health.reply_since and health.at > (flow.failing_since or 0))


def _is_starved(level: LevelCounts) -> bool:
    if level.waiting >= LOST_REQUESTS and not level.served:
        return True
    return level.rejected >= max(LOST_REQUESTS, STARVED_SHARE * (level.served + level.rejected))


def _by_counts(status: ProbeStatus, facts: Facts) -> Concern | None:
    """`serve` wants the same level starved in two periods in a row, so that a short burst is nothing."""
    periods = (status.reply_as(FlowReply) or FlowReply()).periods
    if len(periods) < (1 if facts.one_shot else 2):
        return None
    before = {level.name for level in filter(_is_starved, periods[0])}
    starved = [level for level in filter(_is_starved, periods[-1]) if level.name in before]
    if not starved:
        return None
    message = some(map(_describe, starved), 2)
    if sum(level.rejected - level.served for level in periods[-1]) > 0:
        return _overloaded(State.UNHEALTHY, f"most requests fail: {message}", _EVERYTHING)
    return _overloaded(State.DEGRADED, message, filter(None, (_CARRIED.get(level.name) for level in starved)))


def _describe(level: LevelCounts) -> str:
    if not level.rejected:
        return f"the priority level {level.name} serves none of its {level.waiting} waiting requests"
    return (
        f"the priority level {level.name} rejects "
        f"{level.rejected / (level.rejected + level.served):.0%} of its requests"
    )
