"""Components made of like replicas, which may elect a leader."""

from msgspec import Struct
from msgspec.structs import replace

from kubevitals.model.plan import Replica, Replicated
from kubevitals.model.reasons import Problem, Reason
from kubevitals.model.states import Evidence, State
from kubevitals.model.text import clean
from kubevitals.model.verdicts import Leader, ReplicaVerdict, Verdict
from kubevitals.verdicts import leases
from kubevitals.verdicts.components import prefixed, sum_up, verdict_of
from kubevitals.verdicts.court import Court, as_staleness
from kubevitals.verdicts.leases import Pulse
from kubevitals.verdicts.replicas import (
    Finding,
    about,
    allow_for_startup,
    any_has_answered,
    broken,
    by_pod,
    by_probe,
    conclude,
    unsure,
    weigh,
    well,
)


class Leadership(Struct, frozen=True):
    finding: Finding
    holder: str = ""
    renewed_at: float | None = None  # when we saw that happen

    @property
    def host(self) -> str:
        """Leaders call themselves <hostname>_<uuid>."""
        return clean(self.holder.partition("_")[0], 200)

    def is_held_by(self, replica: Replica) -> bool:
        return leases.same_host(self.host, replica.node) or leases.same_host(self.host, replica.name)


def judge_replicated(component: Replicated, court: Court) -> Verdict:
    facts = court.facts
    if component.refusal:
        return verdict_of(component, unsure(Problem(Reason.TOO_MANY_TARGETS, component.refusal)), ())
    worked = (component.name, "") in facts.worked
    leadership = _leadership(component, court)
    holder = next((each for each in component.replicas if leadership and leadership.is_held_by(each)), None)
    peers_answer = any_has_answered(component.replicas, facts)
    replicas = []
    for each in component.replicas:
        finding = _judge_replica(each, leadership if each is holder else None, court, peers_answer)
        replicas.append(conclude(component.name, each, finding, facts))
    if leadership and leadership.holder and not holder and _needs_stand_in(leadership, replicas):
        finding = allow_for_startup(leadership.finding, facts, worked=worked, young=False)
        replicas.append(about(leadership.host, finding))
    finding = sum_up(replicas, worked=worked) if replicas else _without_replicas(component, leadership, court)
    if leadership and replicas and _overrules(leadership.finding, finding):
        young = not leadership.holder and finding.state is State.STARTING
        finding = allow_for_startup(prefixed(leadership.finding, replicas), facts, worked=worked, young=young)
    verdict = verdict_of(component, finding, replicas)
    if leadership and leadership.holder and leadership.finding.state is State.HEALTHY and finding.state.works:
        name = holder.name if holder else leadership.host
        return replace(
            verdict, leader=Leader(name, leadership.holder), message=f"{verdict.message}; leader {name}"
        )
    return verdict


def _judge_replica(
    replica: Replica, leadership: Leadership | None, court: Court, peers_answer: bool
) -> Finding:
    track = court.facts.track(replica.target)
    probed = by_probe(replica, track, peers_answer=peers_answer)
    if probed.state is State.HEALTHY:
        return probed
    # A firewall can refuse, and a proxy fall silent, on behalf of a process that goes on renewing its Lease.
    renewed_at = leadership.renewed_at if leadership else None
    if (
        track
        and renewed_at
        and not track.reached
        and probed.reason in (Reason.REFUSED, Reason.TIMEOUT)
        and renewed_at > track.first_try + 1
    ):
        probed = unsure(Problem(Reason.OUT_OF_REACH, probed.message))
    return weigh([probed, leadership.finding if leadership else None, by_pod(replica, court)])


def _needs_stand_in(leadership: Leadership, replicas: list[ReplicaVerdict]) -> bool:
    """Whether to show the holder as a replica, when it matches none that we found."""
    return not replicas or (leadership.finding.state.works and not any(each.state.works for each in replicas))


def _overrules(leadership: Finding, replicas: Finding) -> bool:
    """Replicas that answer do no work without a leader; while we cannot tell, they are not proof either."""
    if replicas.state is State.UNHEALTHY:
        return False
    return leadership.state is State.UNHEALTHY or leadership.reason in (Reason.PENDING, Reason.WRITES_STALLED)


def _leadership(component: Replicated, court: Court) -> Leadership | None:
    """None where there is no election, or no Lease and no certainty that there should be one."""
    election, facts = component.election, court.facts
    if election is None:
        return None
    view = facts.leases.get(election.leases)
    if view is None:
        blind = facts.blind.get(election.leases, Problem(Reason.PENDING, "Leases are not listed yet"))
        return Leadership(unsure(as_staleness(blind)))
    sight = view.sights.get(election.lease)
    if court.writes is Pulse.STOPPED and court.objects_frozen:
        return Leadership(unsure(court.objects_frozen), sight.lease.holder if sight else "")
    if sight is None:
        absent = Problem(Reason.NO_LEADER, f"there is no Lease {election.lease}")
        return Leadership(broken(absent, Evidence.LEASE)) if election.certain else None
    finding = {
        Pulse.BEATING: well(Evidence.LEASE, "it renews the leader Lease"),
        Pulse.STOPPED: broken(Problem(Reason.NO_LEADER, "nobody renews the leader Lease"), Evidence.LEASE),
        Pulse.TOO_SOON: unsure(Problem(Reason.PENDING, "waiting for the leader Lease to be renewed")),
    }[leases.pulse(sight, view, facts)]
    return Leadership(finding, sight.lease.holder, sight.seen_at if sight.changed else None)


def _without_replicas(component: Replicated, leadership: Leadership | None, court: Court) -> Finding:
    facts = court.facts
    worked = (component.name, "") in facts.worked
    if leadership and leadership.finding.state.works:
        return replace(leadership.finding, message="its leader Lease is being handed over")
    blind = [as_staleness(facts.blind[source]) for source in component.sources if source in facts.blind]
    finding = leadership.finding if leadership else None
    if finding is None or finding.reason is Reason.FORBIDDEN:
        missing = broken(Problem(Reason.MISSING, "it has no replicas"), Evidence.POD)
        details = "; ".join(problem.detail for problem in blind)
        finding = unsure(Problem(blind[0].reason, details)) if blind else missing
    young = not (component.seen or facts.one_shot) and facts.now - facts.started < facts.startup_grace
    return allow_for_startup(finding, facts, worked=worked, young=young)
