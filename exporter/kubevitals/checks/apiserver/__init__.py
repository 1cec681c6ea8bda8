"""kube-apiserver: each replica is asked by itself."""

from collections.abc import Iterable, Iterator

from kubevitals.checks.apiserver.discovery import APISERVER_ENDPOINTS, find_apiservers
from kubevitals.checks.apiserver.model import ApiserverMemory, Apiservers
from kubevitals.checks.apiserver.probe import ApiserverProbe
from kubevitals.checks.apiserver.rules import judge_apiservers
from kubevitals.checks.shared.pods import pod_queries
from kubevitals.core.check import CLUSTER_WIDE, FOLLOW, OWN_NAMESPACE, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Note, Plan
from kubevitals.core.resources import SYSTEM_LEASES
from kubevitals.core.states import APISERVER, State
from kubevitals.core.targets import ApiserverTarget
from kubevitals.core.verdicts import Result

_DISCOVERED_BY = ("nodes", "pods", "leases", "endpointslices")


class ApiserverCheck(Check):
    name = APISERVER
    memory = ApiserverMemory
    probes = {ApiserverTarget: ProbeKind(ApiserverProbe)}
    rights = (
        Right(CLUSTER_WIDE, ("get",), ("/readyz",), "The apiserver's own health checks."),
        Right("kube-system", FOLLOW, ("pods",), "System pods, with their command lines and variables."),
        Right(OWN_NAMESPACE, FOLLOW, ("pods",), "The pods beside kubevitals, likewise."),
        Right("kube-system", FOLLOW, ("leases.coordination.k8s.io",), "Who leads, and on which host."),
        Right("default", FOLLOW, ("endpointslices.discovery.k8s.io",), "The addresses of the apiservers."),
    )

    def watches(self, facts: Facts) -> Iterable[Query]:
        return (SYSTEM_LEASES, APISERVER_ENDPOINTS, *pod_queries(facts))

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        return (find_apiservers(facts),)

    def judge(self, component: Apiservers, context: RuleContext) -> Iterator[Result]:
        facts = context.facts
        yield (verdict := judge_apiservers(component, context))
        unlisted = {
            query.resource.name
            for query in facts.watches
            if query.resource.name in _DISCOVERED_BY and facts.is_unlisted(query)
        }
        if unlisted and verdict.state is State.HEALTHY:
            names = ", ".join(sorted(unlisted))
            yield Note(
                f"The apiserver has not listed {names} yet, so components and replicas may be missing."
            )
