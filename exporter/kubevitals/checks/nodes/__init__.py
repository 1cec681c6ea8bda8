"""Nodes: how many are Ready, and each one's history."""

import difflib
from collections.abc import Iterable, Iterator
from itertools import islice

from kubevitals.checks.nodes.memory import NodeHistory
from kubevitals.checks.nodes.model import NODE_HISTORY, NODE_METRICS, NodeReason, NodeSettings
from kubevitals.checks.nodes.rules import judge_nodes, report_nodes
from kubevitals.core.check import CLUSTER_WIDE, FOLLOW, Check, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Note, Plan, warning
from kubevitals.core.resources import NODES
from kubevitals.core.states import Capability
from kubevitals.core.verdicts import Result


class NodesCheck(Check):
    name = "nodes"
    reasons = tuple(NodeReason)
    metrics = NODE_METRICS
    settings = NodeSettings
    memory = NodeHistory
    rights = (Right(CLUSTER_WIDE, FOLLOW, ("nodes",), "Nodes' names, addresses, labels and conditions."),)

    def watches(self, facts: Facts) -> Iterable[Query]:
        return (NODES,)

    def discover(self, facts: Facts, earlier: Plan) -> Iterator[Component | Note]:
        yield Component(
            name=self.name,
            impact="Pods on those nodes get no traffic, and may be evicted.",
            provides=(Capability.READY_NODES,),
            needs=(Capability.API, Capability.API_ADDRESSES, Capability.LEASE_WRITES),
        )
        yield Component(name=NODE_HISTORY)  # apart, so that `ignore: [nodes]` keeps the series of each node
        own = facts.setup.node_name
        if own and facts.is_listed(NODES) and own not in facts.nodes:
            close = "".join(
                f" Did you mean {name}?"
                for name in difflib.get_close_matches(own, islice(facts.nodes, 200), 1)
            )
            yield warning(f"--node-name is {own}, but there is no such Node.{close}")

    def judge(self, component: Component, context: RuleContext) -> Iterable[Result]:
        if component.name == NODE_HISTORY:
            return (report_nodes(context.facts),)
        return judge_nodes(component, context)
