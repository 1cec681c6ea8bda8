"""Reads the Lease of a control-plane node that does not answer, to tell a lost host from a firewall."""

from collections.abc import Iterable

from kubevitals.core.check import Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.evidence import any_has_answered
from kubevitals.core.facts import Facts
from kubevitals.core.leases import HEARTBEATS
from kubevitals.core.observations import HeartbeatReply, Observation
from kubevitals.core.plan import Component, Plan
from kubevitals.core.resources import NODE_LEASES, WireLease, lease_record
from kubevitals.core.targets import ApiserverTarget, HeartbeatTarget
from kubevitals.core.verdicts import Result
from kubevitals.kube.client import decode
from kubevitals.kube.probing import ProbeContext, ThroughApiserver


class HeartbeatProbe(ThroughApiserver):
    def __init__(self, target: HeartbeatTarget, context: ProbeContext) -> None:
        super().__init__(ApiserverTarget(target.component, None), context)
        self._path = f"{NODE_LEASES}/{target.node}"

    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        lease = lease_record(decode((await self._request(self._path, timeout)).body, WireLease))
        return Observation(reply=HeartbeatReply(lease.renewed))


class HeartbeatsCheck(Check):
    name = HEARTBEATS
    probes = {HeartbeatTarget: ProbeKind(HeartbeatProbe, every=0.2)}
    rights = (
        Right(
            "kube-node-lease", ("get",), ("leases.coordination.k8s.io",), "When each kubelet last reported."
        ),
    )

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        silent, answering = set[str](), set[str]()
        for component in earlier.components:
            # Silence from every replica, from the start, is only the usual firewall.
            if component.on_control_plane and any_has_answered(component.replicas, facts):
                for replica in component.replicas:
                    if replica.node and (status := facts.status(replica.target)):
                        (silent if status.is_silent else answering).add(replica.node)
        targets = tuple(HeartbeatTarget(self.name, node) for node in sorted(silent - answering))
        return (Component(name=self.name, other_targets=targets),)

    def judge(self, component: Component, context: RuleContext) -> Iterable[Result]:
        """Other checks use the replies, through `node_renewal`."""
        return ()
