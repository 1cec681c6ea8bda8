"""The cluster's DNS Service: by real queries where its pods can be reached, and else by its endpoints."""

from collections.abc import Iterable, Iterator

from kubevitals.checks.dns.discovery import CLUSTER_DNS, Dns, DnsTarget, find_dns
from kubevitals.checks.dns.probe import DnsProbe
from kubevitals.checks.dns.rules import judge_dns
from kubevitals.core.check import FOLLOW, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Plan
from kubevitals.core.verdicts import Result


class DnsCheck(Check):
    name = CLUSTER_DNS
    probes = {DnsTarget: ProbeKind(DnsProbe)}
    rights = (
        Right(
            "kube-system",
            FOLLOW,
            ("services", "endpointslices.discovery.k8s.io"),
            "System Services and their addresses.",
        ),
    )

    def watches(self, facts: Facts) -> Iterable[Query]:
        dns = find_dns(facts)
        return filter(None, (*dns.sources, dns.pods))

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        return (find_dns(facts),)

    def judge(self, component: Dns, context: RuleContext) -> Iterator[Result]:
        if skipped := context.not_checked(self.name, *component.sources):
            yield skipped
        elif component.service:
            yield judge_dns(component, context)
