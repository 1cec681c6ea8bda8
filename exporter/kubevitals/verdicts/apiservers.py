"""The apiservers: each one asked itself, and not blamed for what it depends on."""

from msgspec.structs import replace

from kubevitals.model.objects import SYSTEM_LEASES
from kubevitals.model.observations import HealthReply
from kubevitals.model.plan import Apiservers, Replica
from kubevitals.model.reasons import Problem, Reason
from kubevitals.model.states import SSH_CHECK, Evidence, State
from kubevitals.model.verdicts import Verdict
from kubevitals.verdicts import leases
from kubevitals.verdicts.components import prefixed, sum_up, verdict_of
from kubevitals.verdicts.court import Court
from kubevitals.verdicts.leases import Pulse
from kubevitals.verdicts.replicas import (
    Finding,
    any_has_answered,
    broken,
    by_pod,
    by_probe,
    conclude,
    weigh,
    well,
)


def judge_apiservers(component: Apiservers, court: Court) -> Verdict:
    facts = court.facts
    peers_answer = any_has_answered(component.replicas, facts)
    *replicas, entrance = (
        conclude(component.name, each, _judge_replica(each, court, peers_answer), facts)
        for each in (*component.replicas, component.entrance)
    )
    # The kubeconfig's address is one of them, or a load balancer: it counts only if none of them works.
    if not replicas or (entrance.state.works and not any(each.state.works for each in replicas)):
        replicas = [*(each for each in replicas if each.name != entrance.name), entrance]
    finding = sum_up(replicas, worked=(component.name, "") in facts.worked)
    if finding.state is State.UNKNOWN and entrance.state is State.UNHEALTHY:
        if not any(each.reason is Reason.PENDING for each in replicas):  # else a better answer is on its way
            finding = prefixed(
                Finding(entrance.state, entrance.reason, entrance.evidence, entrance.message), replicas
            )
    elif finding.state.works and entrance.state is State.UNHEALTHY:
        finding = replace(
            finding, message=f"{finding.message}; the kubeconfig's address fails: {entrance.message}"
        )
    if finding.state is State.HEALTHY and component.disagreement:
        mismatch = Finding(State.DEGRADED, Reason.LAYOUT_MISMATCH, Evidence.POD, component.disagreement)
        finding = prefixed(mismatch, replicas)
    return verdict_of(component, finding, replicas)


def _judge_replica(replica: Replica, court: Court, peers_answer: bool) -> Finding:
    track = court.facts.track(replica.target)
    probed = by_probe(replica, track, peers_answer=peers_answer)
    if (
        track
        and isinstance(track.reply, HealthReply)
        and probed.reason in (Reason.CHECK_FAILED, Reason.STORE_DOWN)
    ):
        # The store and the tunnel carry their own outages.
        own = [name for name in track.reply.failed if name != SSH_CHECK]
        if probed.reason is Reason.CHECK_FAILED and not own:
            return well(Evidence.PROBE, f"it answers, and fails only its {SSH_CHECK}")
        if all(name.startswith("etcd") for name in own):
            return replace(probed, state=State.DEGRADED, reason=Reason.STORE_DOWN)
    return weigh([probed, _by_identity_lease(replica, court), by_pod(replica, court)])


def _by_identity_lease(replica: Replica, court: Court) -> Finding | None:
    view = court.facts.leases.get(SYSTEM_LEASES)
    if view is None or court.objects_frozen:
        return None
    for sight in view.sights.values():
        if leases.same_host(sight.lease.apiserver_host, replica.node):
            pulse = leases.pulse(sight, view, court.facts, leases.IDENTITY_SILENCE)
            if pulse is Pulse.BEATING:
                return well(Evidence.LEASE, "it renews its identity Lease")
            # `check` cannot wait for a renewal this slow, and another host's stamp is too weak to accuse.
            if pulse is Pulse.STOPPED and not court.facts.one_shot:
                return broken(
                    Problem(Reason.LEASE_STOPPED, "it no longer renews its identity Lease"), Evidence.LEASE
                )
    return None
