"""Judges whether the apiserver can call one webhook. It may reach one that kubevitals cannot."""

from msgspec import Struct

from kubevitals.checks.active.model import DRY_RUN, DryRunReply
from kubevitals.checks.admission.model import (
    ADMISSION,
    FAILED_CALLS,
    AdmissionReason,
    FailedCall,
    WebhookReplica,
)
from kubevitals.checks.admission.webhooks import Webhook
from kubevitals.checks.progress.model import ProgressMemory
from kubevitals.checks.shared.expiry import longest_lived
from kubevitals.checks.shared.workloads import DEPLOYMENTS
from kubevitals.core.context import RuleContext
from kubevitals.core.evidence import LOST_REQUESTS, allow_for_startup, degraded, healthy, unhealthy, unknown
from kubevitals.core.facts import Facts
from kubevitals.core.leases import Renewal
from kubevitals.core.observations import ProbeStatus
from kubevitals.core.reasons import Problem, Reason
from kubevitals.core.states import Capability, Evidence, State
from kubevitals.core.verdicts import Finding

REPORT_SECONDS = 45  # for which a controller's Event counts


class WebhookFinding(Struct, frozen=True):
    finding: Finding
    needs: tuple[Capability, ...] = ()  # what would explain it
    is_reported: bool = False  # a real request has failed


def _failing(detail: str, evidence: Evidence) -> Finding:
    return unhealthy(Problem(AdmissionReason.WEBHOOK_FAILING, detail), evidence)


def judge_webhook(replica: WebhookReplica, reports: "Reports", context: RuleContext) -> WebhookFinding:
    reported = reports.about(replica)
    if detail := _configuration_fault(replica, context.facts):
        return WebhookFinding(_failing(detail, Evidence.APISERVER), is_reported=bool(reported))
    if finding := _by_endpoints(replica, context.facts):
        return WebhookFinding(finding, (Capability.READY_NODES,), bool(reported))
    probed = _by_handshakes(replica, context, is_reported=bool(reported))
    if probed.state is State.UNHEALTHY:
        return WebhookFinding(probed, (Capability.READY_NODES,), bool(reported))
    if reported:
        return WebhookFinding(
            _failing(reported, Evidence.APISERVER), (Capability.SERVICE_TRAFFIC, Capability.READY_NODES), True
        )
    if probed.state is State.UNKNOWN and replica.endpoints:
        return WebhookFinding(healthy(Evidence.POD, "its Service has ready endpoints"))
    return WebhookFinding(probed)


def _configuration_fault(replica: WebhookReplica, facts: Facts) -> str:
    webhook, service = replica.webhook, replica.service
    ca = longest_lived(webhook.ca_certificates)
    if webhook.service and service is None:
        return f"its Service {webhook.service} does not exist"
    if (
        webhook.service
        and service
        and not service.external_name
        and webhook.service.port not in dict(service.ports).values()
    ):
        return f"its Service {webhook.service} has no port {webhook.service.port}"
    if webhook.ca and b"BEGIN CERTIFICATE" not in webhook.ca:
        return "its caBundle holds no certificate"
    return "its caBundle has expired" if ca and ca.expires < facts.cluster_time else ""


def _by_endpoints(replica: WebhookReplica, facts: Facts) -> Finding | None:
    service = replica.service
    if service is None or service.external_name or any(endpoint.ready for endpoint in replica.endpoints):
        return None
    finding = _failing(f"its Service {replica.webhook.service} has no ready endpoints", Evidence.POD)
    # Its first pods are running, and are not Ready yet.
    young = bool(replica.endpoints) and facts.cluster_time - service.created < facts.settings.startup_grace
    return allow_for_startup(finding, facts, worked=facts.has_worked(ADMISSION, replica.name), young=young)


def _by_handshakes(replica: WebhookReplica, context: RuleContext, *, is_reported: bool) -> Finding:
    statuses = context.facts.statuses(replica.targets)
    failed = [
        each.problem for each in statuses if each.problem and _is_proof(each, replica, context, is_reported)
    ]
    where = f" of its Service {replica.webhook.service}" if replica.webhook.service else ""
    if failed and len(failed) == len(replica.targets):
        return _failing(f"{failed[0].detail}" + (f" (an endpoint{where})" if where else ""), Evidence.PROBE)
    if failed:
        detail = f"{len(failed)} of {len(replica.targets)} endpoints{where} fail: {failed[0].detail}"
        return degraded(Problem(AdmissionReason.WEBHOOK_FAILING, detail), Evidence.PROBE)
    if any(not status.problem for status in statuses):
        return healthy(Evidence.PROBE, "it answers, with a certificate that the apiserver trusts")
    return unknown(
        Problem(Reason.OUT_OF_REACH, "kubevitals cannot reach it, and no controller reports a failure")
    )


def _is_proof(status: ProbeStatus, replica: WebhookReplica, context: RuleContext, is_reported: bool) -> bool:
    """Whether the apiserver must meet the same failure."""
    assert status.problem
    reason, webhook = status.problem.reason, replica.webhook
    if status.reply or reason is Reason.CERTIFICATE_EXPIRED:
        return bool(webhook.ca or webhook.service)  # else the apiserver's own CAs may trust it
    if reason is Reason.REFUSED:  # a network policy may reject kubevitals, but not where there are no pods
        return status.ever_answered or is_reported or not any(each.pod for each in replica.endpoints)
    if reason is Reason.TIMEOUT:
        return True  # it accepts connections, and is frozen
    # Silence is usual behind a network policy, so it needs a second sign.
    return _leases_have_stopped(webhook, context) and (status.ever_answered or not webhook.service)


def _leases_have_stopped(webhook: Webhook, context: RuleContext) -> bool:
    covers = webhook.fails_closed and webhook.covers("UPDATE", "coordination.k8s.io", "leases")
    return covers and context.lease_writes is Renewal.STOPPED


class Reports:
    """Real requests that failed because a webhook could not be called."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._dry_run = facts.reply(DRY_RUN, DryRunReply)
        self._deployments = {
            each.failed_webhook: (key, each)
            for key, each in facts.memory(ProgressMemory).refused_by_webhook.items()
        }
        calls = sorted(facts.objects(FAILED_CALLS), key=lambda call: call.at)
        self._calls = {call.webhook: call for call in calls if self._is_current(call)}

    def _is_current(self, call: FailedCall) -> bool:
        # A Deployment's condition, unlike an Event, shows when its ReplicaSet has got through.
        is_over = (
            call.kind == "ReplicaSet"
            and self._facts.is_listed(DEPLOYMENTS)
            and call.webhook not in self._deployments
        )
        return (
            call.count >= LOST_REQUESTS
            and self._facts.cluster_time - call.at < REPORT_SECONDS
            and not is_over
        )

    def about(self, replica: WebhookReplica) -> str:
        name, repaired_at = replica.webhook.name, self._last_repair(replica)
        if self._dry_run and self._dry_run.failed_webhook == name:
            return "the apiserver could not call it for a dry-run pod"
        if name in self._deployments and self._deployments[name][1].failed_at >= repaired_at:
            return f"the apiserver could not call it for a pod of the Deployment {self._deployments[name][0]}"
        if name in self._calls and self._calls[name].at > repaired_at:
            return f"the apiserver could not call it for a pod of a {self._calls[name].kind}"
        return ""

    def _last_repair(self, replica: WebhookReplica) -> float:
        """Controllers retry as rarely as every 16 minutes, so a report can outlast its cause."""
        recovered = [
            self._facts.to_cluster_time(status.reply_since)
            for status in self._facts.statuses(replica.targets)
            if not status.problem and status.reply_since > status.first_try
        ]
        return max(replica.webhook.changed, replica.endpoints_changed, *recovered)
