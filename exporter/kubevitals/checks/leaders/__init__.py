"""The components that elect a leader: the scheduler and the controller-managers."""

from collections.abc import Iterable

from kubevitals.checks.leaders.discovery import Elected, find_elected
from kubevitals.checks.leaders.rules import LeaderReason, judge_elected
from kubevitals.checks.shared.pods import ELECTED
from kubevitals.core.check import Check, ProbeKind
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Plan
from kubevitals.core.targets import HttpTarget
from kubevitals.core.verdicts import Result
from kubevitals.kube.health import HttpProbe


class LeadersCheck(Check):
    name = "leaders"
    component_names = tuple(builtin.name for builtin in ELECTED)
    reasons = tuple(LeaderReason)
    probes = {HttpTarget: ProbeKind(HttpProbe)}

    def watches(self, facts: Facts) -> Iterable[Query]:
        return [each.election.leases for each in self.discover(facts, Plan()) if each.election]

    def discover(self, facts: Facts, earlier: Plan) -> list[Elected]:
        return [find_elected(builtin, facts) for builtin in ELECTED]

    def judge(self, component: Elected, context: RuleContext) -> Iterable[Result]:
        return judge_elected(component, context)
