"""Judges one replica, by the best evidence there is."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from kubevitals.model.facts import Facts
from kubevitals.model.objects import NODES
from kubevitals.model.observations import HealthReply, Track
from kubevitals.model.plan import Replica
from kubevitals.model.reasons import Problem, Reason
from kubevitals.model.states import Evidence, State
from kubevitals.model.verdicts import ReplicaVerdict
from kubevitals.verdicts.court import Court, as_staleness

# Failures that are the target's own. Any other may be ours, and proves nothing.
_ITS_FAULT = (
    Reason.REFUSED,
    Reason.CERTIFICATE_EXPIRED,
    Reason.CHECK_FAILED,
    Reason.BAD_STATUS,
    Reason.BAD_REPLY,
    Reason.NO_QUORUM,
    Reason.STORE_DOWN,
)
# Failures that are the target's only if the path has worked before.
_SILENCE = (Reason.UNREACHABLE, Reason.TIMEOUT, Reason.CONNECTION_LOST)


class Finding(Struct, frozen=True):
    """What one kind of evidence says. `unknown` passes the question on to the next."""

    state: State
    reason: Reason
    evidence: Evidence
    message: str


def well(evidence: Evidence, message: str) -> Finding:
    return Finding(State.HEALTHY, Reason.OK, evidence, message)


def broken(problem: Problem, evidence: Evidence) -> Finding:
    return Finding(State.UNHEALTHY, problem.reason, evidence, problem.detail)


def unsure(problem: Problem) -> Finding:
    return Finding(State.UNKNOWN, problem.reason, Evidence.NONE, problem.detail)


PENDING = unsure(Problem(Reason.PENDING, "waiting for its first answer"))


def any_has_answered(replicas: Iterable[Replica], facts: Facts) -> bool:
    return any(track.reached for each in replicas if (track := facts.track(each.target)))


def by_probe(replica: Replica, track: Track | None, *, peers_answer: bool) -> Finding:
    if track is None:
        return PENDING if replica.target else unsure(Problem(Reason.OUT_OF_REACH, replica.why_no_target))
    if (problem := track.problem) is None:
        return well(Evidence.PROBE, "it answers")
    if problem.reason is Reason.REFUSED and replica.may_refuse and not track.reached:
        return unsure(Problem(Reason.OUT_OF_REACH, "it seems to listen only on its own host"))
    if problem.reason in _ITS_FAULT or (problem.reason in _SILENCE and track.reached):
        return broken(problem, Evidence.PROBE)
    # A proxy too may take a connection and go silent, but it would not let the peers' answers through.
    if problem.reason is Reason.TIMEOUT and peers_answer:
        return broken(problem, Evidence.PROBE)
    return unsure(problem)


def by_pod(replica: Replica, court: Court) -> Finding | None:
    facts, pod = court.facts, replica.pod
    if pod is None and not replica.vanished:
        return None
    blind = (pod and facts.blind.get(pod.source)) or facts.blind.get(NODES)
    if problem := (as_staleness(blind) if blind else court.objects_frozen):
        return unsure(problem)
    node = facts.nodes.get(replica.node)
    if pod is None:
        return broken(
            Problem(Reason.VANISHED, f"it is gone, and the node {replica.node} is not"), Evidence.POD
        )
    if node and not node.ready:
        return broken(Problem(Reason.NODE_NOT_READY, f"its node {node.name} is not Ready"), Evidence.POD)
    if not pod.ready:
        return broken(Problem(Reason.POD_NOT_READY, "its pod is not Ready"), Evidence.POD)
    return well(Evidence.POD, "its pod is Ready")


def weigh(findings: Iterable[Finding | None]) -> Finding:
    """The first that can tell, given best first. Worse evidence does not speak while better is on its way."""
    doubts: list[Finding] = []
    for finding in filter(None, findings):
        if finding.reason is Reason.PENDING:
            return finding
        if finding.state is not State.UNKNOWN:
            return replace(finding, message=f"{finding.message}; {doubts[0].message}") if doubts else finding
        doubts.append(finding)
    if doubts and doubts[0].reason in (Reason.TIMEOUT, Reason.CONNECTION_LOST):
        # It took our connection, so there is a route, and nothing else speaks for it.
        return replace(doubts[0], state=State.UNHEALTHY, evidence=Evidence.PROBE)
    return most_telling(doubts)


def most_telling(doubts: list[Finding]) -> Finding:
    """Of several reasons for not knowing, the one that the operator can best act on."""
    vague = (Reason.OUT_OF_REACH, Reason.UNREACHABLE)
    nothing = unsure(Problem(Reason.OUT_OF_REACH, "nothing speaks for it"))
    return min(
        doubts,
        key=lambda doubt: (doubt.reason is not Reason.FORBIDDEN, doubt.reason in vague),
        default=nothing,
    )


def is_young(facts: Facts, grace: float, created: float | None, first_try: float) -> bool:
    if created is not None:
        return facts.cluster_time - created < grace
    return not facts.one_shot and facts.now - first_try < grace


def allow_for_startup(finding: Finding, facts: Facts, *, worked: bool, young: bool) -> Finding:
    """What has not worked yet is `starting` inside its grace. What has worked never is again."""
    waiting = finding.reason is Reason.PENDING and not facts.one_shot
    if not worked and (waiting or (young and finding.state is State.UNHEALTHY)):
        return replace(finding, state=State.STARTING)
    return finding


def about(name: str, finding: Finding) -> ReplicaVerdict:
    return ReplicaVerdict(name, finding.state, finding.reason, finding.evidence, finding.message)


def conclude(component: str, replica: Replica, finding: Finding, facts: Facts) -> ReplicaVerdict:
    track, pod = facts.track(replica.target), replica.pod
    if finding.state is not State.HEALTHY:
        worked = (component, replica.name) in facts.worked or replica.vanished
        worked |= bool(pod and (pod.ready or pod.has_been_ready)) and finding.reason is not Reason.PENDING
        first_try = track.first_try if track else facts.started
        young = is_young(facts, facts.startup_grace, pod.created if pod else None, first_try)
        finding = allow_for_startup(finding, facts, worked=worked, young=young)
    excused = finding.state in (State.HEALTHY, State.UNKNOWN) and finding.evidence is not Evidence.PROBE
    return ReplicaVerdict(
        replica.name,
        finding.state,
        finding.reason,
        finding.evidence,
        finding.message,
        track.reply.checks if track and isinstance(track.reply, HealthReply) else (),
        track.last.certificate_expiry if track else None,
        silent=excused and bool(track and track.problem and track.problem.reason in _SILENCE),
    )
