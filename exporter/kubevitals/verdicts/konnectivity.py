"""konnectivity's servers and agents are judged as any replicas are, and have numbers to add."""

from msgspec.structs import replace

from kubevitals.model import metrics
from kubevitals.model.observations import KonnectivityReply
from kubevitals.model.plan import Konnectivity
from kubevitals.model.states import KONNECTIVITY_SERVER
from kubevitals.model.verdicts import Verdict
from kubevitals.verdicts.court import Court
from kubevitals.verdicts.replicated import judge_replicated


def judge_konnectivity(component: Konnectivity, court: Court) -> Verdict:
    verdict = judge_replicated(component, court)
    connected = (
        metrics.KONNECTIVITY_AGENTS if component.name == KONNECTIVITY_SERVER else metrics.KONNECTIVITY_SERVERS
    )
    samples = []
    for replica in component.replicas:
        track = court.facts.track(replica.target)
        if track and isinstance(reply := track.reply, KonnectivityReply):
            if reply.connections is not None:
                samples.append(connected(reply.connections, replica.name))
            for reason, count in reply.dial_failures:
                samples.append(
                    metrics.KONNECTIVITY_DIAL_FAILURES(count, component.name, replica.name, reason)
                )
    sampled = f"; a sample of {component.total}" if component.total > len(component.replicas) else ""
    return replace(verdict, message=verdict.message + sampled, samples=tuple(samples))
