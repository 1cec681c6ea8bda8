"""The addresses by which clients reach the apiservers: a load balancer can be dead while they all answer."""

from collections.abc import Iterable

from kubevitals.checks.api_endpoint.discovery import (
    API_ENDPOINT,
    CLUSTER_INFO,
    KUBERNETES_SERVICE,
    AddressTarget,
    find_addresses,
)
from kubevitals.checks.api_endpoint.probe import AddressProbe
from kubevitals.checks.api_endpoint.rules import judge_addresses
from kubevitals.core.check import FOLLOW, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Plan
from kubevitals.core.verdicts import Result


class ApiEndpointCheck(Check):
    name = API_ENDPOINT
    probes = {AddressTarget: ProbeKind(AddressProbe, every=2, every_in_fleet=12)}
    rights = (
        Right("kube-public", FOLLOW, ("configmaps",), "Nothing: it is public.", ("cluster-info",)),
        Right("default", FOLLOW, ("services",), "The address of the apiservers' Service.", ("kubernetes",)),
    )

    def watches(self, facts: Facts) -> Iterable[Query]:
        return (CLUSTER_INFO, KUBERNETES_SERVICE)

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        return (find_addresses(facts),)

    def judge(self, component: Component, context: RuleContext) -> Iterable[Result]:
        return (
            context.not_checked(self.name, CLUSTER_INFO, KUBERNETES_SERVICE)
            or judge_addresses(component, context),
        )
