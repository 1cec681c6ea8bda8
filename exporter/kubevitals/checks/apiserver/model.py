"""The apiservers, as this check and the later ones see them."""

from kubevitals.core import addresses
from kubevitals.core.check import Memory
from kubevitals.core.facts import Facts
from kubevitals.core.observations import HealthReply, ProbeStatus
from kubevitals.core.plan import Plan, Replica, Replicated
from kubevitals.core.states import APISERVER
from kubevitals.core.targets import ApiserverTarget, Target


class Apiservers(Replicated, frozen=True, kw_only=True):
    kubeconfig_endpoint: Replica


def servers_to_ask(facts: Facts, earlier: Plan) -> dict[str, str | None]:
    """By name, the apiservers that can be asked one by one. If none can, the kubeconfig's address."""
    servers: dict[str, str | None] = {}
    for replica in earlier.replicas_of(APISERVER):
        status = facts.status(replica.target)
        if isinstance(replica.target, ApiserverTarget) and status and status.ever_answered:
            servers[replica.name] = replica.target.server
    return servers or {addresses.label(facts.setup.server or ""): None}


class ApiserverMemory(Memory):
    """The names of the apiservers' health checks. They show stores and tunnels that have no pod."""

    def __init__(self) -> None:
        self.checks: frozenset[str] = frozenset()
        self._by_server: dict[str | None, frozenset[str]] = {}

    def on_probe(self, target: Target, status: ProbeStatus) -> bool:
        reply = status.reply_as(HealthReply)
        if type(target) is not ApiserverTarget or reply is None:
            return False
        is_first_answer = target.server not in self._by_server
        names = frozenset(name for name, _ in reply.checks)
        if "etcd" in names or is_first_answer:  # not a later reply that left the stores out
            self._by_server[target.server] = names
        before, self.checks = self.checks, frozenset().union(*self._by_server.values())
        return is_first_answer or self.checks != before

    def on_tick(self, facts: Facts) -> None:
        for server in list(self._by_server):
            if ApiserverTarget(APISERVER, server) not in facts.probes:
                del self._by_server[server]
