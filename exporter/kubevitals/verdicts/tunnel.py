"""The way to the nodes: only a request that crosses proves it."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from kubevitals.model import metrics
from kubevitals.model.facts import Facts
from kubevitals.model.metrics import Sample
from kubevitals.model.objects import NODES
from kubevitals.model.observations import CanaryReply, SshSyncReply, Track
from kubevitals.model.plan import Replica, Tunnel
from kubevitals.model.reasons import Problem, Reason
from kubevitals.model.states import KONNECTIVITY_AGENT, KONNECTIVITY_SERVER, Evidence, State, worst
from kubevitals.model.text import some, span
from kubevitals.model.verdicts import ReplicaVerdict, Verdict
from kubevitals.verdicts.components import sum_up, verdict_of
from kubevitals.verdicts.court import Court, as_staleness
from kubevitals.verdicts.replicas import (
    PENDING,
    Finding,
    about,
    allow_for_startup,
    broken,
    is_young,
    unsure,
    well,
)

_IN_WORDS = {"other": "egress proxy", "ssh": "SSH"}
PROOF_SECONDS = 30  # how long a crossing stands while every request fails for a cause we cannot place


def judge_tunnel(tunnel: Tunnel, court: Court) -> Verdict | None:
    """None where there is no tunnel and nothing to ask."""
    facts = court.facts
    worked = (tunnel.name, "") in facts.worked
    if tunnel.unlisted:
        blind = unsure(as_staleness(facts.blind[tunnel.unlisted]))
        return verdict_of(tunnel, allow_for_startup(blind, facts, worked=worked, young=False), ())
    paths = _paths_in_use(tunnel, facts)
    replies = [reply for path in paths if (reply := _reply(facts.track(path.target)))]
    obstacle = _obstacle(tunnel, replies, facts)
    if tunnel.type == "direct" and obstacle:
        return None
    samples = [metrics.TUNNEL_INFO(1, tunnel.type), *_sync_ages(tunnel, paths, facts)]
    if obstacle:
        finding, replicas = _by_parts(tunnel, obstacle, court), []
    else:
        findings = [_judge_path(tunnel, path, court) for path in paths]
        replicas = [about(path.name, each) for path, each in zip(paths, findings, strict=True)]
        finding = _sum_up(tunnel, replicas, replies, facts)
        for path, each in zip(paths, findings, strict=True):
            if each.state is not State.UNKNOWN:
                samples += _traffic(tunnel, path, facts)
    if finding.state is State.HEALTHY and (stale := _stale_sync(samples)):
        finding = Finding(
            State.DEGRADED, Reason.SYNC_STALE, Evidence.APISERVER, f"{stale}; {finding.message}"
        )
    verdict = verdict_of(
        tunnel,
        replace(finding, message=f"{_IN_WORDS.get(tunnel.type, tunnel.type)}: {finding.message}"),
        replicas,
    )
    details = {
        "type": tunnel.type,
        "ready_nodes": len(tunnel.itinerary.nodes),
        "proven_nodes": _proven(tunnel, replies),
        "cut_off_nodes": sorted({node for each in replies for node, _ in each.cut_off}),
    }
    return replace(verdict, details=details, samples=tuple(samples))


def _reply(track: Track | None) -> CanaryReply | None:
    return track.reply if track and isinstance(track.reply, CanaryReply) else None


def _proven(tunnel: Tunnel, replies: Sequence[CanaryReply]) -> int:
    """A reply can be older than the news that a node is not Ready."""
    return min(max((each.proven for each in replies), default=0), len(tunnel.itinerary.nodes))


def _paths_in_use(tunnel: Tunnel, facts: Facts) -> Sequence[Replica]:
    """Each apiserver's own, or the kubeconfig's address if only that lets us ask."""

    def can_ask(path: Replica) -> bool:
        reply = _reply(facts.track(path.target))
        return bool(reply and not reply.nothing_to_ask)

    if not tunnel.paths or (can_ask(tunnel.entrance) and not any(map(can_ask, tunnel.paths))):
        return [tunnel.entrance]
    return tunnel.paths


def _obstacle(tunnel: Tunnel, replies: Sequence[CanaryReply], facts: Facts) -> Problem | None:
    """Why the canary cannot run at all."""
    if not tunnel.itinerary.methods:
        blind = facts.blind.get(NODES)
        why = blind.detail if blind else "the canary is off" if tunnel.itinerary.nodes else "no node is Ready"
        return Problem(Reason.TRAFFIC_UNPROVEN, why)
    return replies[0].nothing_to_ask if replies and all(each.nothing_to_ask for each in replies) else None


def _judge_path(tunnel: Tunnel, path: Replica, court: Court) -> Finding:
    facts = court.facts
    track = facts.track(path.target)
    reply = _reply(track)
    if track is None:
        finding = PENDING if path.target else unsure(Problem(Reason.OUT_OF_REACH, path.why_no_target))
    elif reply is None or reply.nothing_to_ask:
        cause = reply.nothing_to_ask if reply else track.problem
        finding = unsure(
            Problem(Reason.TRAFFIC_UNPROVEN, f"cannot ask through it: {cause.detail if cause else ''}")
        )
    else:
        finding = _by_traffic(reply, track, facts)
    if finding.state is not State.HEALTHY and court.objects_frozen:
        return unsure(as_staleness(court.objects_frozen))  # "Ready" means nothing now
    created = path.pod.created if path.pod and facts.one_shot else None
    young = is_young(facts, tunnel.grace, created, track.first_try if track else facts.started)
    worked = (tunnel.name, path.name) in facts.worked or bool(reply and reply.crossed_at)
    return allow_for_startup(finding, facts, worked=worked, young=young)


def _by_traffic(reply: CanaryReply, track: Track, facts: Facts) -> Finding:
    age = None if reply.crossed_at is None else facts.now - reply.crossed_at
    if reply.dead:
        since = "no request has ever crossed" if age is None else f"no request has crossed for {span(age)}"
        return broken(Problem(Reason.NO_TRAFFIC, f"{since} ({reply.cut_off[0][1]})"), Evidence.APISERVER)
    if reply.crossed_at is None or track.at - reply.crossed_at > PROOF_SECONDS:
        if reply.not_tried:
            return unsure(Problem(Reason.TRAFFIC_UNPROVEN, f"the apiserver did not dial: {reply.not_tried}"))
        if (
            not facts.one_shot
            and track.at - (track.failing_since or track.at) < PROOF_SECONDS
            and age is None
        ):
            return unsure(Problem(Reason.PENDING, "no request has crossed yet"))
        return unsure(Problem(Reason.TRAFFIC_UNPROVEN, "the kubelets that we can ask seem to be down"))
    if reply.cut_off:
        message = f"cut off: {some(node for node, _ in reply.cut_off)} ({reply.cut_off[0][1]})"
        return Finding(State.DEGRADED, Reason.NODES_CUT_OFF, Evidence.APISERVER, message)
    return well(Evidence.APISERVER, "requests cross it")


def _sum_up(
    tunnel: Tunnel, replicas: Sequence[ReplicaVerdict], replies: Sequence[CanaryReply], facts: Facts
) -> Finding:
    # An apiserver that we cannot ask through hides no working tunnel from users: they cannot ask either.
    telling = [each for each in replicas if each.state is not State.UNKNOWN or each.reason is Reason.PENDING]
    finding = sum_up(telling or replicas, worked=(tunnel.name, "") in facts.worked)
    if finding.reason is Reason.REPLICAS_DOWN:
        dead = [each for each in replicas if each.reason is Reason.NO_TRAFFIC]
        message = f"nothing crosses from {some(each.name for each in dead)}: {dead[0].message}"
        finding = replace(
            finding,
            reason=Reason.NO_TRAFFIC if finding.state is State.UNHEALTHY else finding.reason,
            message=message,
        )
    proven = _proven(tunnel, replies)
    return replace(
        finding, message=f"{finding.message}; {proven} of {len(tunnel.itinerary.nodes)} Ready nodes proven"
    )


def _by_parts(tunnel: Tunnel, obstacle: Problem, court: Court) -> Finding:
    """Weak evidence: every part passes its own check while the tunnel is frozen."""
    unproven = f"traffic is unproven ({obstacle.detail})"
    parts = [
        court.earlier[name] for name in (KONNECTIVITY_SERVER, KONNECTIVITY_AGENT) if name in court.earlier
    ]
    if parts:
        state = worst(each.state for each in parts)
        culprit = next(each for each in parts if each.state is state)
        reason = Reason.TRAFFIC_UNPROVEN if state is State.HEALTHY else culprit.reason
        return Finding(state, reason, Evidence.PROBE, f"{culprit.name} is {state}; {unproven}")
    if any(track and track.reply for track in map(court.facts.track, tunnel.ssh_syncs.values())):
        return Finding(State.HEALTHY, Reason.TRAFFIC_UNPROVEN, Evidence.APISERVER, unproven)
    return unsure(Problem(Reason.TRAFFIC_UNPROVEN, unproven))


def _traffic(tunnel: Tunnel, path: Replica, facts: Facts) -> Iterator[Sample]:
    track = facts.track(path.target)
    if track and (reply := _reply(track)):
        yield metrics.TUNNEL_SYNC_AGE(
            round(facts.now - (reply.crossed_at or track.first_try), 3), path.name, "traffic"
        )
        yield metrics.TUNNEL_SYNCED(reply.crossed_at is not None, path.name)
        proven = _proven(tunnel, [reply])
        rest = max(len(tunnel.itinerary.nodes) - proven - len(reply.cut_off), 0)
        for state, count in (("proven", proven), ("cut_off", len(reply.cut_off)), ("unproven", rest)):
            yield metrics.TUNNEL_NODES(count, path.name, state)


def _sync_ages(tunnel: Tunnel, paths: Sequence[Replica], facts: Facts) -> Iterator[Sample]:
    for path in paths:
        track = facts.track(tunnel.ssh_syncs.get(path.name))
        if track and isinstance(reply := track.reply, SshSyncReply):
            if reply.nodes_age is not None:
                yield metrics.TUNNEL_SYNC_AGE(reply.nodes_age, path.name, "nodes")
            if reply.key_age is not None and tunnel.keys_can_sync:
                yield metrics.TUNNEL_SYNC_AGE(reply.key_age, path.name, "ssh_key")


def _stale_sync(samples: Sequence[Sample]) -> str:
    ages = (each.labels for each in samples if each.metric is metrics.TUNNEL_SYNC_AGE)
    return ", ".join(f"{sync} sync is overdue on {replica}" for replica, sync in ages if sync != "traffic")
