"""Judges a component by its replicas, its leader Lease and its work."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubevitals.checks.leaders.discovery import Elected, Election
from kubevitals.checks.progress.rules import by_progress, is_awaited, worked_at
from kubevitals.checks.shared.replicated import Leadership, judge_replicated
from kubevitals.core.context import NEVER, RuleContext, as_staleness
from kubevitals.core.evidence import healthy, unhealthy, unknown
from kubevitals.core.facts import Facts, ObservedLease
from kubevitals.core.leases import DEFAULT_DURATION, Renewal, renewal
from kubevitals.core.objects import Lease
from kubevitals.core.reasons import Problem, Reason, ReasonCode
from kubevitals.core.resources import SYSTEM_LEASES
from kubevitals.core.states import CLOUD_CONTROLLER_MANAGER, Capability, Evidence
from kubevitals.core.summary import verdict_of
from kubevitals.core.verdicts import Finding, NotChecked, Result, Verdict


class LeaderReason(ReasonCode):
    NO_LEADER = (
        "no_leader",
        "No replica renews its leader Lease.",
        "Check that a replica runs, and search its log for `leaderelection`.",
    )


def judge_elected(component: Elected, context: RuleContext) -> Iterator[Result]:
    stuck = by_progress(component.name, context) if component.runs_deployments else None
    if component.seen or _should_be_shown(component, context.facts):
        verdict = judge_replicated(component, context, _leadership(component, context))
        yield _not_progressing(component, stuck, verdict) if stuck and verdict.state.works else verdict
    elif stuck:
        yield _not_progressing(component, stuck, verdict_of(component, stuck))
    elif component.name != CLOUD_CONTROLLER_MANAGER:
        yield NotChecked(
            component.name,
            Reason.NOT_SERVED,
            "it has no pod and no leader Lease; only stuck work would show a fault",
        )


def _should_be_shown(component: Elected, facts: Facts) -> bool:
    """What every cluster has is not left out merely because kubevitals cannot look."""
    cannot_look = facts.watch(SYSTEM_LEASES).denial or any(map(facts.is_unlisted, component.sources))
    return component.name in facts.settings.expect or (
        bool(cannot_look) and component.name != CLOUD_CONTROLLER_MANAGER
    )


def _not_progressing(component: Elected, stuck: Finding, verdict: Verdict) -> Verdict:
    needs = (*component.needs, Capability.WORKLOAD_WRITES)
    return replace(verdict_of(component, stuck, verdict.replicas), leader=verdict.leader, needs=needs)


def _leadership(component: Elected, context: RuleContext) -> Leadership | None:
    """None where there is no election, or no Lease and no certainty that there should be one."""
    election, facts = component.election, context.facts
    if election is None:
        return None
    if problem := facts.watch(election.leases).problem:
        return Leadership(unknown(as_staleness(problem)))
    observed = facts.leases.get(election.leases, {}).get(election.lease)
    if (
        context.is_broken(Capability.STORAGE)
        and context.lease_writes is Renewal.STOPPED
        and context.objects_frozen
    ):
        return Leadership(unknown(context.objects_frozen), observed.lease.holder if observed else "")
    if observed:
        return _by_work(component.name, observed.lease, facts) or _by_lease(
            component.name, election, observed, facts
        )
    absent = Problem(LeaderReason.NO_LEADER, f"there is no Lease {election.lease}")
    return Leadership(unhealthy(absent, Evidence.LEASE)) if election.certain else None


def _by_work(name: str, lease: Lease, facts: Facts) -> Leadership | None:
    """Turning leader election off leaves the old Lease behind. A real leader stops before it ends."""
    if worked_at(name, facts) > lease.renewed + max(lease.duration, DEFAULT_DURATION):
        return Leadership(
            healthy(
                Evidence.APISERVER,
                "it has worked since its Lease stopped, so leader election seems to be off",
            )
        )
    return None


def _by_lease(name: str, election: Election, observed: ObservedLease, facts: Facts) -> Leadership:
    state = renewal(observed, facts.watch(election.leases), facts)
    if state is Renewal.RENEWING:
        finding = healthy(
            Evidence.LEASE,
            "it renews the leader Lease"
            if observed.lease.holder
            else "its leader Lease is being handed over",
        )
    elif state is Renewal.STOPPED and not is_awaited(name, facts):
        finding = unhealthy(
            Problem(LeaderReason.NO_LEADER, "no replica renews the leader Lease"), Evidence.LEASE
        )
    else:
        finding = unknown(Problem(Reason.PENDING, "waiting for the leader Lease to be renewed"))
    return Leadership(finding, observed.lease.holder, observed.seen_at if observed.changed else NEVER)
