"""Admission webhooks: whether the apiserver can call them, and what stops if it cannot."""

from collections.abc import Iterable, Iterator

from kubevitals.checks.admission.discovery import all_webhooks, find_admission, queries_for
from kubevitals.checks.admission.model import ADMISSION, LOCK_OUT, Admission, AdmissionReason, WebhookTarget
from kubevitals.checks.admission.probe import WebhookProbe
from kubevitals.checks.admission.risks import webhook_risks
from kubevitals.checks.admission.rules import judge_admission
from kubevitals.checks.admission.webhooks import CONFIGURATIONS
from kubevitals.core.check import CLUSTER_WIDE, FOLLOW, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Plan
from kubevitals.core.verdicts import Result


class AdmissionCheck(Check):
    name = ADMISSION
    risk_kinds = (LOCK_OUT,)
    reasons = tuple(AdmissionReason)
    probes = {WebhookTarget: ProbeKind(WebhookProbe, every=3, most_per_interval=12)}
    rights = (
        Right(
            CLUSTER_WIDE,
            FOLLOW,
            tuple(
                f"{kind}webhookconfigurations.admissionregistration.k8s.io"
                for kind in ("mutating", "validating")
            ),
            "Every webhook, with its URL, which can hold a token.",
        ),
        Right(
            CLUSTER_WIDE,
            FOLLOW,
            ("services", "endpointslices.discovery.k8s.io"),
            "Every Service and its addresses.",
        ),
        Right(CLUSTER_WIDE, FOLLOW, ("namespaces",), "Namespaces' names and labels."),
        Right(CLUSTER_WIDE, FOLLOW, ("events",), "Every Event. Only `FailedCreate` ones are requested."),
    )

    def watches(self, facts: Facts) -> Iterable[Query]:
        return (*CONFIGURATIONS, *queries_for(list(all_webhooks(facts))))

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        return (find_admission(facts, earlier),)

    def judge(self, component: Admission, context: RuleContext) -> Iterator[Result]:
        if skipped := context.not_checked(self.name, *component.sources):
            yield skipped
        elif component.replicas:
            yield judge_admission(component, context)
            yield from webhook_risks(component, context.facts)
