"""Judges the members of an etcd store, and measures them."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubevitals.model import metrics
from kubevitals.model.facts import Facts
from kubevitals.model.metrics import Sample
from kubevitals.model.observations import EtcdReply, Track
from kubevitals.model.plan import Store, StoreMember
from kubevitals.model.reasons import Problem, Reason
from kubevitals.model.states import Evidence, State
from kubevitals.model.verdicts import Leader, ReplicaVerdict
from kubevitals.verdicts.court import Court
from kubevitals.verdicts.replicas import (
    Finding,
    any_has_answered,
    broken,
    by_pod,
    by_probe,
    conclude,
    unsure,
    weigh,
    well,
)

SAME_MOMENT = 0.5  # the leader's index says something of a follower only if both were asked together


def replies(store: Store, facts: Facts) -> list[tuple[Track, EtcdReply]]:
    tracks = filter(None, map(facts.track, store.endpoints))
    return [(track, track.reply) for track in tracks if isinstance(track.reply, EtcdReply)]


def track_of(member: StoreMember, store: Store, facts: Facts) -> Track | None:
    """Its own address's track, unless that fails and it has answered at another since."""
    own = facts.track(member.target)
    if own and own.reply:
        return own
    answered = (track for track, reply in replies(store, facts) if reply.member_id == member.id)
    return next((track for track in answered if not own or not own.reached), own)


def judge_members(store: Store, court: Court) -> list[ReplicaVerdict]:
    peers_answer = any_has_answered(store.members, court.facts)
    return [_judge_member(member, store, court, peers_answer) for member in store.members]


def _judge_member(member: StoreMember, store: Store, court: Court, peers_answer: bool) -> ReplicaVerdict:
    facts = court.facts
    if member.started:
        probed = by_probe(member, track_of(member, store, facts), peers_answer=peers_answer)
        finding = weigh([probed, _by_reads(member, facts), by_pod(member, court), _by_host(member, court)])
    else:
        finding = broken(Problem(Reason.MISSING, "it was added, and has not started"), Evidence.PROBE)
    if member.learner:
        finding = replace(finding, message=f"learner; {finding.message}")
    verdict = conclude(store.name, member, finding, facts)
    # A member that etcd lists by name has run before, however new it is to us.
    has_run = member.id is not None and member.started and verdict.reason is not Reason.PENDING
    return replace(verdict, state=finding.state) if has_run else verdict


def _by_reads(member: StoreMember, facts: Facts) -> Finding | None:
    for track in filter(None, map(facts.track, member.reads)):
        if track.problem is None:
            return well(Evidence.APISERVER, "an apiserver that names it alone reads from it")
        if track.problem.reason is Reason.READ_FAILED:
            return broken(track.problem, Evidence.APISERVER)
    return None


def _by_host(member: StoreMember, court: Court) -> Finding | None:
    """For a member that is a service on a node, as on Talos."""
    node = court.facts.nodes.get(member.node)
    if node is None or node.ready:
        return None
    problem = Problem(Reason.NODE_NOT_READY, f"its node {node.name} is not Ready")
    return unsure(court.objects_frozen) if court.objects_frozen else broken(problem, Evidence.POD)


def voters(store: Store, members: Sequence[ReplicaVerdict]) -> list[ReplicaVerdict]:
    return [verdict for member, verdict in zip(store.members, members, strict=True) if not member.learner]


def tolerance(store: Store, members: Sequence[ReplicaVerdict]) -> int | None:
    """Voters that may still be lost. None if we may not know them all, or the unknown ones matter."""
    if not (
        store.members and (store.membership or all(each.pod or each.tied_to_node for each in store.members))
    ):
        return None
    voting = voters(store, members)
    quorum = len(voting) // 2 + 1
    unseen = sum(each.state is State.UNKNOWN or each.reason is Reason.PENDING for each in voting)
    spare = sum(each.state.works for each in voting) - quorum
    return max(spare, 0) if max(spare, 0) == max(spare + unseen, 0) else None


def leader_of(store: Store, facts: Facts) -> Leader | None:
    latest = max(
        (reply for _, reply in replies(store, facts) if reply.quorum), key=lambda r: r.term, default=None
    )
    leading = next((each for each in store.members if latest and each.id == latest.leader_id), None)
    return Leader(leading.name, str(leading.id)) if leading else None


def measure(store: Store, facts: Facts) -> Iterator[Sample]:
    answers = replies(store, facts)
    for member in store.members:
        labels = (store.name, member.name)
        if member.quota:
            yield metrics.ETCD_QUOTA(member.quota, *labels)
        track = track_of(member, store, facts)
        if track and isinstance(reply := track.reply, EtcdReply):
            yield metrics.ETCD_SIZE(reply.size, *labels)
            if reply.member_id:  # kine has no raft
                yield metrics.ETCD_IS_LEADER(reply.leader_id == reply.member_id, *labels)
            if reply.applied:
                newest = max(each.index for other, each in answers if abs(other.at - track.at) < SAME_MOMENT)
                yield metrics.ETCD_LAG(max(newest - reply.applied, 0), *labels)
