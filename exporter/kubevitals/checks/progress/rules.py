"""Tells a leader that does no work from one that is busy or idle."""

from kubevitals.checks.active.model import PROBE_NAME, TOUCH, TouchReply
from kubevitals.checks.progress.model import (
    PROGRESS,
    SCHEDULED_EVENTS,
    UNSCHEDULED_PODS,
    Backlog,
    ProgressMemory,
    ProgressReason,
)
from kubevitals.checks.shared.workloads import DEPLOYMENTS
from kubevitals.core.context import RuleContext
from kubevitals.core.evidence import unhealthy, unknown
from kubevitals.core.facts import Facts
from kubevitals.core.reasons import Problem, Reason
from kubevitals.core.states import CONTROLLER_MANAGER, SCHEDULER, Evidence
from kubevitals.core.text import span
from kubevitals.core.verdicts import Finding

WAIT_SECONDS = 30
WATCH_SECONDS = 3  # a busy leader finishes something in this time
MANY = 20
_BACKLOGS = {CONTROLLER_MANAGER: (DEPLOYMENTS, "Deployment"), SCHEDULER: (UNSCHEDULED_PODS, "pod")}


def worked_at(name: str, facts: Facts) -> float:
    """The cluster time at which the component last showed that it runs. 0 if that is not known."""
    memory = facts.memory(ProgressMemory)
    times = {
        CONTROLLER_MANAGER: memory.deployments.finished_at,
        SCHEDULER: max(memory.pods.finished_at, memory.unschedulable_at),
    }
    return times.get(name, 0)


def is_awaited(name: str, facts: Facts) -> bool:
    """Whether a list that may show its work is still on its way."""
    queries = {CONTROLLER_MANAGER: [DEPLOYMENTS], SCHEDULER: [SCHEDULED_EVENTS]}.get(name, [])
    problems = (facts.watches[query].problem for query in queries if query in facts.watches)
    return any(problem and problem.reason is Reason.PENDING for problem in problems)


def by_progress(name: str, context: RuleContext) -> Finding | None:
    """Evidence against the component, if there is any."""
    facts = context.facts
    if name not in _BACKLOGS or facts.plan.get(PROGRESS) is None:
        return None
    (query, noun), memory = _BACKLOGS[name], facts.memory(ProgressMemory)
    backlog = memory.pods if name == SCHEDULER else memory.deployments
    overdue = {} if context.stale(query) else _overdue(backlog, facts.cluster_time)
    if overdue and facts.now - facts.watch(query).fresh_since < WATCH_SECONDS:
        return unknown(Problem(Reason.PENDING, "waiting to see whether it works")) if facts.one_shot else None
    if name == CONTROLLER_MANAGER:
        overdue = overdue or _unseen_touch(backlog, facts)
    if not overdue:
        return None
    oldest = min(overdue, key=overdue.__getitem__)
    detail = f"the {noun} {oldest} has waited for it for {span(facts.cluster_time - overdue[oldest])}"
    more = f", and {len(overdue) - 1} more wait too" if len(overdue) > 1 else ""
    return unhealthy(Problem(ProgressReason.NOT_PROGRESSING, detail + more), Evidence.APISERVER)


def _overdue(backlog: Backlog, now: float) -> dict[str, float]:
    """What has waited too long while nothing else was finished.

    A few objects that later work has overtaken wait for some reason of their own.
    """
    if now - backlog.finished_at < WAIT_SECONDS:
        return {}
    old = {key: since for key, since in backlog.waiting.items() if now - since > WAIT_SECONDS}
    return (
        old
        if len(old) >= MANY
        else {key: since for key, since in old.items() if since >= backlog.finished_at}
    )


def _unseen_touch(backlog: Backlog, facts: Facts) -> dict[str, float]:
    """`check` cannot wait 30 s, so there the active probe's own wait is enough."""
    reply = facts.reply(TOUCH, TouchReply)
    if reply is None or reply.waiting_since is None or backlog.finished_at > reply.waiting_since:
        return {}
    is_overdue = facts.one_shot or facts.cluster_time - reply.waiting_since > WAIT_SECONDS
    return {f"{facts.namespace}/{PROBE_NAME}": reply.waiting_since} if is_overdue else {}
