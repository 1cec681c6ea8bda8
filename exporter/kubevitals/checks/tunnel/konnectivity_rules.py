"""konnectivity's servers and agents are judged as any replicas are, and have numbers to add."""

from msgspec.structs import replace

from kubevitals.checks.shared.replicated import judge_replicated
from kubevitals.checks.tunnel.model import (
    KONNECTIVITY_AGENTS,
    KONNECTIVITY_DIAL_FAILURES,
    KONNECTIVITY_SERVERS,
    Konnectivity,
    KonnectivityReply,
)
from kubevitals.core.context import RuleContext
from kubevitals.core.states import KONNECTIVITY_SERVER
from kubevitals.core.verdicts import Verdict


def judge_konnectivity(component: Konnectivity, context: RuleContext) -> Verdict:
    verdict = judge_replicated(component, context)
    connected = KONNECTIVITY_AGENTS if component.name == KONNECTIVITY_SERVER else KONNECTIVITY_SERVERS
    samples = []
    for replica in component.replicas:
        if reply := context.facts.reply(replica.target, KonnectivityReply):
            if reply.connections is not None:
                samples.append(connected(reply.connections, replica.name))
            for reason, count in reply.dial_failures:
                samples.append(KONNECTIVITY_DIAL_FAILURES(count, component.name, replica.name, reason))
    sampled = f"; a sample of {component.total}" if component.total > len(component.replicas) else ""
    return replace(verdict, message=verdict.message + sampled, samples=tuple(samples))
