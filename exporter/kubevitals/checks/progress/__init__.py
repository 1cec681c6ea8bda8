"""Whether work that waits gets done. The leaders check puts the result into its verdicts."""

from collections.abc import Iterator

from kubevitals.checks.progress.model import (
    PROGRESS,
    SCHEDULED_EVENTS,
    UNSCHEDULED_PODS,
    ProgressMemory,
    ProgressReason,
)
from kubevitals.checks.shared.workloads import DEPLOYMENTS
from kubevitals.core.check import CLUSTER_WIDE, FOLLOW, Check, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component
from kubevitals.core.resources import SYSTEM_LEASES
from kubevitals.core.states import SCHEDULER
from kubevitals.core.verdicts import Result


class ProgressCheck(Check):
    name = PROGRESS
    reasons = tuple(ProgressReason)
    memory = ProgressMemory
    rights = (
        Right(
            CLUSTER_WIDE,
            FOLLOW,
            ("deployments.apps",),
            "Every Deployment, with the variables in its pod template.",
        ),
        Right(
            CLUSTER_WIDE,
            FOLLOW,
            ("pods",),
            "Every pod, with its variables. Only unscheduled pods are requested.",
        ),
        Right(CLUSTER_WIDE, FOLLOW, ("events",), "Every Event. Only `Scheduled` ones are requested."),
    )

    def watches(self, facts: Facts) -> Iterator[Query]:
        if self.name in facts.settings.ignore:
            return
        yield from (DEPLOYMENTS, UNSCHEDULED_PODS)
        # These can be many, so they are read only to find out whether an old Lease still matters.
        lease = facts.watch(SYSTEM_LEASES).items.get(SCHEDULER)
        if lease and facts.cluster_time - lease.renewed > lease.duration:
            yield SCHEDULED_EVENTS

    def judge(self, component: Component, context: RuleContext) -> Iterator[Result]:
        if skipped := context.not_checked(self.name, DEPLOYMENTS, UNSCHEDULED_PODS):
            yield skipped
