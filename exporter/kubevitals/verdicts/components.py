"""Sums replicas up into a component."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubevitals.model.plan import Component
from kubevitals.model.reasons import Reason
from kubevitals.model.states import Evidence, State
from kubevitals.model.text import some
from kubevitals.model.verdicts import ReplicaVerdict, Verdict
from kubevitals.verdicts.replicas import Finding, most_telling


def headcount(replicas: Sequence[ReplicaVerdict]) -> str:
    healthy = sum(replica.state is State.HEALTHY for replica in replicas)
    count = f"{healthy} of {len(replicas)} healthy"
    silent = [replica.name for replica in replicas if replica.silent]
    # Silence from all is usual behind a firewall. From some, it may be a host that was lost a moment ago.
    if silent and any(replica.state.works and replica.evidence is Evidence.PROBE for replica in replicas):
        return f"{count}; no answer from {some(silent)}"
    return count


def in_state(replicas: Sequence[ReplicaVerdict], state: State) -> list[ReplicaVerdict]:
    return [replica for replica in replicas if replica.state is state]


def sum_up(replicas: Sequence[ReplicaVerdict], *, worked: bool) -> Finding:
    """It works if one replica does, and is down only if none can be working unseen."""
    down, unknown = in_state(replicas, State.UNHEALTHY), in_state(replicas, State.UNKNOWN)
    starting, degraded = in_state(replicas, State.STARTING), in_state(replicas, State.DEGRADED)
    count = headcount(replicas)
    if down:
        count += f"; down: {some(replica.name for replica in down)}"
    if starting and len(replicas) > 1:
        count += f"; starting: {some(replica.name for replica in starting)}"
    waiting = any(replica.reason is Reason.PENDING for replica in replicas)
    if any(replica.state.works for replica in replicas):
        if degraded and not down:
            return _like(degraded[0], State.DEGRADED, count)
        return Finding(
            State.DEGRADED if down else State.HEALTHY,
            Reason.REPLICAS_DOWN if down else Reason.OK,
            Evidence.NONE,
            count,
        )
    if unknown:
        return most_telling([_like(each, State.UNKNOWN, count) for each in unknown])
    if starting and (waiting or not (worked or down)):
        return _like(starting[0], State.UNKNOWN if worked else State.STARTING, count)
    if len(replicas) == 1:
        return _like(replicas[0], State.UNHEALTHY, headcount(replicas))
    return Finding(State.UNHEALTHY, Reason.REPLICAS_DOWN, Evidence.NONE, count)


def _like(replica: ReplicaVerdict, state: State, count: str) -> Finding:
    return Finding(state, replica.reason, replica.evidence, f"{count}; {replica.message}")


def prefixed(finding: Finding, replicas: Sequence[ReplicaVerdict]) -> Finding:
    parts = (headcount(replicas) if replicas else "", finding.message)
    return replace(finding, message="; ".join(filter(None, parts)))


def verdict_of(component: Component, finding: Finding, replicas: Sequence[ReplicaVerdict]) -> Verdict:
    return Verdict(
        name=component.name,
        kind=component.kind,
        state=finding.state,
        reason=finding.reason,
        message=finding.message,
        impact=component.impact,
        replicas=tuple(replicas),
    )
