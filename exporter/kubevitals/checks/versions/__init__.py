"""Versions outside the supported skew, and clocks that disagree. One request gives both."""

from collections.abc import Iterable

from kubevitals.checks.apiserver.model import servers_to_ask
from kubevitals.checks.versions.model import (
    CLOCK_SKEW,
    VERSION_SKEW,
    KubeletVersions,
    VersionReply,
    VersionTarget,
)
from kubevitals.checks.versions.probe import VersionProbe
from kubevitals.checks.versions.rules import judge_clocks, judge_versions
from kubevitals.core.check import CLUSTER_WIDE, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.plan import Component, Plan, Replica
from kubevitals.core.verdicts import Result


class VersionsCheck(Check):
    name = "versions"
    risk_kinds = (VERSION_SKEW, CLOCK_SKEW)
    memory = KubeletVersions
    probes = {VersionTarget: ProbeKind(VersionProbe, every=12, every_in_fleet=120)}
    rights = (Right(CLUSTER_WIDE, ("get",), ("/version",), "The apiserver's version."),)

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        servers = servers_to_ask(facts, earlier).items()
        return (
            Component(
                name=self.name,
                replicas=tuple(
                    Replica(name=name, target=VersionTarget(self.name, url)) for name, url in servers
                ),
            ),
        )

    def judge(self, component: Component, context: RuleContext) -> Iterable[Result]:
        facts = context.facts
        replies = {
            each.name: reply
            for each in component.replicas
            if (reply := facts.reply(each.target, VersionReply))
        }
        return (*judge_versions(replies, facts), *judge_clocks(replies))
