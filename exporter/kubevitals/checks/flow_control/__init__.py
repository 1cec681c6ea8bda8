"""API Priority and Fairness. The health paths are exempt from it, so they pass while clients starve."""

from collections.abc import Iterable

from kubevitals.checks.apiserver.model import servers_to_ask
from kubevitals.checks.flow_control.model import (
    DUMP_PATH,
    FLOW_CONTROL,
    PRIORITY_LEVELS,
    FlowReason,
    FlowTarget,
)
from kubevitals.checks.flow_control.probe import FlowProbe
from kubevitals.checks.flow_control.rules import judge_flow_control
from kubevitals.core.check import CLUSTER_WIDE, FOLLOW, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Plan
from kubevitals.core.verdicts import Result


class FlowControlCheck(Check):
    name = FLOW_CONTROL
    reasons = tuple(FlowReason)
    probes = {FlowTarget: ProbeKind(FlowProbe, every=2, every_in_fleet=6)}
    rights = (
        Right(
            CLUSTER_WIDE, ("get",), (DUMP_PATH,), "How many requests each priority level serves and rejects."
        ),
        Right(
            CLUSTER_WIDE,
            FOLLOW,
            ("prioritylevelconfigurations.flowcontrol.apiserver.k8s.io",),
            "The priority levels and their limits.",
        ),
    )

    def watches(self, facts: Facts) -> Iterable[Query]:
        return (PRIORITY_LEVELS,)

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        targets = tuple(FlowTarget(self.name, server) for server in servers_to_ask(facts, earlier).values())
        return (Component(name=self.name, other_targets=targets),)

    def judge(self, component: Component, context: RuleContext) -> Iterable[Result]:
        return judge_flow_control(component, context)
