"""The only check that writes, and only if switched on. Admission and progress use its replies."""

from collections.abc import Iterator

from kubevitals.checks.active.model import (
    ACTIVE,
    CONTROLLER_ROUND_TRIP,
    DRY_RUN,
    PROBE_NAME,
    TOUCH,
    DryRunTarget,
    TouchTarget,
)
from kubevitals.checks.active.probe import DryRunProbe, TouchProbe
from kubevitals.core.check import OWN_NAMESPACE, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.plan import Component, Plan
from kubevitals.core.reasons import Reason
from kubevitals.core.verdicts import NotChecked, Result


class ActiveCheck(Check):
    name = ACTIVE
    metrics = (CONTROLLER_ROUND_TRIP,)
    probes = {DryRunTarget: ProbeKind(DryRunProbe, every=3), TouchTarget: ProbeKind(TouchProbe, every=4)}
    rights = (
        Right(
            OWN_NAMESPACE,
            ("create",),
            ("pods",),
            "Only dry runs: an admission policy refuses real pods.",
            active=True,
        ),
        Right(
            OWN_NAMESPACE,
            ("get", "patch"),
            ("deployments.apps",),
            "Only one annotation: the policy refuses the rest.",
            (PROBE_NAME,),
            active=True,
        ),
    )

    def discover(self, facts: Facts, earlier: Plan) -> Iterator[Component]:
        if facts.settings.active_checks:
            yield Component(name=self.name, other_targets=(DRY_RUN, TOUCH))

    def judge(self, component: Component, context: RuleContext) -> Iterator[Result]:
        for status in context.facts.statuses(component.targets()):
            if status.problem and status.problem.reason in (Reason.FORBIDDEN, Reason.NOT_SERVED):
                yield NotChecked(self.name, status.problem.reason, status.problem.detail)
