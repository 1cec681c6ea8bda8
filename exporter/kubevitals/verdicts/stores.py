"""Judges each etcd store on its own: directly, and by the reads of apiservers that need it."""

from collections.abc import Sequence

from msgspec.structs import replace

from kubevitals.config.storage import qualified
from kubevitals.model import metrics
from kubevitals.model.facts import Facts
from kubevitals.model.observations import HealthReply, Track
from kubevitals.model.plan import Store
from kubevitals.model.reasons import Problem, Reason
from kubevitals.model.states import MAIN_STORE, Evidence, State
from kubevitals.model.text import some
from kubevitals.model.verdicts import ReplicaVerdict, Verdict
from kubevitals.verdicts import members as membership
from kubevitals.verdicts.components import in_state, prefixed, verdict_of
from kubevitals.verdicts.court import Court, as_staleness
from kubevitals.verdicts.leases import Pulse
from kubevitals.verdicts.replicas import (
    PENDING,
    Finding,
    allow_for_startup,
    broken,
    is_young,
    most_telling,
    unsure,
    well,
)

ALARMS = {"NOSPACE": Reason.NO_SPACE, "CORRUPT": Reason.CORRUPT}


def judge_store(store: Store, court: Court) -> Verdict:
    facts = court.facts
    members = membership.judge_members(store, court)
    replies = [reply for _, reply in membership.replies(store, facts)]
    raised = {alarm for reply in replies for alarm in reply.alarms}
    finding = _by_alarms(raised) or _availability(store, members, court)
    if finding.state.works:
        finding = _writability(store, court) or _margin(
            finding, members, {each.cluster_id for each in replies}
        )
    finding = _allow_for_startup(finding, store, facts) if not raised else finding
    tolerance = membership.tolerance(store, members)
    masked = finding.state is State.UNHEALTHY and _an_apiserver_is_ready(store, facts)
    leader = membership.leader_of(store, facts)
    remarks = [prefixed(finding, members).message]
    if finding.state.works:
        remarks += [f"can lose {tolerance} more"] * (tolerance is not None) + [
            f"leader {leader.name}" if leader else ""
        ]
    remarks += ["an apiserver still reports ready"] * masked
    samples = [*membership.measure(store, facts)]
    if not store.assumed:
        samples += [metrics.ETCD_RESOURCE(1, store.name, *resource) for resource in store.resources]
    if replies:
        samples += [metrics.ETCD_ALARM(alarm in raised, store.name, alarm) for alarm in ALARMS]
    if tolerance is not None:
        samples.append(metrics.ETCD_TOLERANCE(tolerance, store.name))
    if store.apiservers:
        samples.append(metrics.ETCD_MASKED(masked, store.name))
    details = {
        "resources": [qualified(resource) for resource in store.resources],
        "evidence": finding.evidence,
        "failure_tolerance": tolerance,
        "alarms": sorted(raised),
        "masked": masked,
    }
    verdict = verdict_of(store, replace(finding, message="; ".join(filter(None, remarks))), members)
    return replace(verdict, leader=leader, details=details, samples=tuple(samples))


def _an_apiserver_is_ready(store: Store, facts: Facts) -> bool:
    """An answer from before the store failed masks nothing."""
    failures = (
        track.failing_since for track in map(facts.track, store.targets()) if track and track.failing_since
    )
    since = 0 if facts.one_shot else max(failures, default=0)
    return any(
        track and not track.problem and track.at > since for track in map(facts.track, store.apiservers)
    )


def _by_alarms(raised: set[str]) -> Finding | None:
    """Reads pass under an alarm, while writes fail."""
    for alarm, reason in ALARMS.items():
        if alarm in raised:
            return broken(Problem(reason, f"the {alarm} alarm is raised, so writes fail"), Evidence.PROBE)
    return None


def _availability(store: Store, members: Sequence[ReplicaVerdict], court: Court) -> Finding:
    facts = court.facts
    if store.endpoints and not any(map(facts.track, store.endpoints)):
        return PENDING  # a read would pass under an alarm that we have not seen yet
    reads = list(filter(None, map(facts.track, store.reads)))
    lost_at = _majority_lost_at(store, facts)
    passed = [track for track in reads if not track.problem and track.at > lost_at]
    failed = [
        track.problem for track in reads if track.problem and track.problem.reason is Reason.READ_FAILED
    ]
    agreed = any(reply.quorum and track.at > lost_at for track, reply in membership.replies(store, facts))
    if passed:
        return well(
            Evidence.PROBE if agreed else Evidence.APISERVER, "" if agreed else "an apiserver reads from it"
        )
    if agreed and not (failed and len(reads) == len(store.reads)):
        return well(Evidence.PROBE, "")
    voting = membership.voters(store, members)
    down = [
        each
        for each in voting
        if each.state in (State.UNHEALTHY, State.STARTING) and each.reason is not Reason.PENDING
    ]
    waiting = len(reads) < len(store.reads)
    majority = len(down) * 2 >= len(voting) > 0
    if (
        majority
        and not agreed
        and (lost_at > 0 or not waiting)
        and any(each.evidence is Evidence.PROBE for each in down)
    ):
        return broken(Problem(Reason.NO_QUORUM, "it has no quorum"), Evidence.PROBE)
    if waiting:
        return PENDING
    if failed:
        main = court.earlier.get(MAIN_STORE)
        if (
            store.assumed
            and not store.members
            and main
            and main.reason in (Reason.READ_FAILED, Reason.NO_QUORUM)
        ):
            return unsure(Problem(Reason.STORE_DOWN, f"{MAIN_STORE} is down, and Events may be in it"))
        return broken(failed[0], Evidence.APISERVER)
    return _by_checks(store, facts) or _by_members(voting, majority, reads)


def _majority_lost_at(store: Store, facts: Facts) -> float:
    """When the last voter needed for quorum stopped answering; a success from before proves nothing."""
    voting = [membership.track_of(each, store, facts) for each in store.members if not each.learner]
    gone = (Reason.REFUSED, Reason.TIMEOUT, Reason.UNREACHABLE, Reason.NO_QUORUM)
    times = sorted(
        track.failing_since
        for track in voting
        if track and track.reached and track.failing_since and track.problem and track.problem.reason in gone
    )
    enough = (len(voting) + 1) // 2
    return times[enough - 1] if 0 < enough <= len(times) else -1


def _by_checks(store: Store, facts: Facts) -> Finding | None:
    """The apiservers' own checks of the store, for when we may not read."""
    results = {}
    for apiserver, check in store.checks:
        track = facts.track(apiserver)
        if track and isinstance(track.reply, HealthReply) and check in (checks := dict(track.reply.checks)):
            results[checks[check]] = check
    if True in results:
        return well(Evidence.APISERVER, f"an apiserver's check {results[True]} passes")
    if False in results:
        return broken(
            Problem(Reason.READ_FAILED, f"the apiserver's check {results[False]} fails"), Evidence.APISERVER
        )
    return PENDING if not all(facts.track(apiserver) for apiserver, _ in store.checks) else None


def _by_members(voting: Sequence[ReplicaVerdict], majority_down: bool, reads: Sequence[Track]) -> Finding:
    working = [each for each in voting if each.state.works]
    if majority_down:
        return broken(Problem(Reason.NO_QUORUM, "it has no quorum"), Evidence.POD)
    if len(working) * 2 > len(voting):
        return well(working[0].evidence, "no read proves its quorum")
    doubts = [unsure(Problem(each.reason, each.message)) for each in voting if not each.state.works]
    for problem in filter(None, (track.problem for track in reads)):
        seen = as_staleness(problem)
        doubts.append(unsure(replace(seen, detail=f"no apiserver reads for us: {problem.detail}")))
    return most_telling(doubts)


def _writability(store: Store, court: Court) -> Finding | None:
    if store.holds_leases and court.writes is Pulse.STOPPED:
        return broken(
            Problem(Reason.WRITES_STALLED, "reads work, but every Lease has stopped"), Evidence.LEASE
        )
    if store.holds_leases and court.writes is Pulse.TOO_SOON:
        return unsure(Problem(Reason.PENDING, "reads work; waiting for any Lease to be renewed"))
    return None


def _margin(finding: Finding, members: Sequence[ReplicaVerdict], cluster_ids: set[int]) -> Finding:
    if len(cluster_ids) > 1:
        return Finding(
            State.DEGRADED, Reason.SPLIT_CLUSTER, Evidence.PROBE, "its members give different cluster IDs"
        )
    if down := in_state(members, State.UNHEALTHY):
        message = f"down: {some(each.name for each in down)}"
        return replace(finding, state=State.DEGRADED, reason=Reason.REPLICAS_DOWN, message=message)
    return finding


def _allow_for_startup(finding: Finding, store: Store, facts: Facts) -> Finding:
    waiting = finding.reason is Reason.PENDING
    worked = (store.name, "") in facts.worked or (store.known_to_work and not waiting)
    tries = [track.first_try for track in map(facts.track, store.targets()) if track]
    created = min((each.pod.created for each in store.members if each.pod and each.pod.created), default=None)
    young = is_young(facts, facts.startup_grace, created, min(tries, default=facts.started))
    return allow_for_startup(
        finding, facts, worked=worked, young=young and finding.reason is not Reason.WRITES_STALLED
    )
