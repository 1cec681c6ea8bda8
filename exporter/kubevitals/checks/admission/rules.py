"""Judges admission by its webhooks, and by what each failing one blocks."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from kubevitals.checks.admission.evidence import Reports, WebhookFinding, judge_webhook
from kubevitals.checks.admission.model import Admission, AdmissionReason
from kubevitals.checks.admission.webhooks import NAME_LABEL, Webhook
from kubevitals.core.context import RuleContext
from kubevitals.core.evidence import allow_for_startup, healthy, replica_verdict, unknown
from kubevitals.core.leases import Renewal
from kubevitals.core.reasons import Reason
from kubevitals.core.states import Capability, Evidence, State
from kubevitals.core.summary import in_state, verdict_of
from kubevitals.core.text import clean, counted, some
from kubevitals.core.verdicts import Finding, ReplicaVerdict, Verdict


def judge_admission(admission: Admission, context: RuleContext) -> Verdict:
    facts = context.facts
    if problem := context.unreadable(*admission.sources):
        # A new webhook means a new watch of endpoints, which takes a moment to list.
        before = facts.previous.get(admission.name)
        if problem.reason is Reason.PENDING and before and not facts.one_shot:
            return replace(before, caused_by=None)
        return verdict_of(
            admission, allow_for_startup(unknown(problem), facts, worked=before is not None, young=False)
        )
    reports = Reports(facts)
    found = [(replica, judge_webhook(replica, reports, context)) for replica in admission.replicas]
    replicas = [replica_verdict(replica.name, each.finding) for replica, each in found]
    failing = [
        (replica.webhook, each)
        for replica, each in found
        if each.finding.reason is AdmissionReason.WEBHOOK_FAILING
    ]
    if not failing:
        unseen = len(in_state(replicas, State.UNKNOWN))
        remark = f"; {unseen} cannot be reached from here" if unseen else ""
        return verdict_of(
            admission,
            healthy(Evidence.NONE, f"{counted(len(replicas), 'webhook')}, none failing{remark}"),
            replicas,
        )
    return _worst([_by_webhook(admission, webhook, each, context) for webhook, each in failing], replicas)


def _worst(verdicts: Sequence[Verdict], replicas: Sequence[ReplicaVerdict]) -> Verdict:
    worst = min(verdicts, key=lambda verdict: (verdict.state.rank, -len(verdict.breaks)))
    more = f"; {counted(len(verdicts) - 1, 'more webhook')} failing" if len(verdicts) > 1 else ""
    breaks = tuple({need: None for verdict in verdicts for need in verdict.breaks})
    return replace(worst, message=worst.message + more, replicas=tuple(replicas), breaks=breaks)


def _by_webhook(
    admission: Admission, webhook: Webhook, found: WebhookFinding, context: RuleContext
) -> Verdict:
    blocks = webhook.fails_closed and found.finding.state is State.UNHEALTHY
    blocked = _blocked(admission, webhook, found, context) if blocks else {}
    is_outage = not blocked.keys().isdisjoint(("pods", "Nodes", "Leases"))
    state = (
        State.STARTING
        if found.finding.state is State.STARTING
        else State.UNHEALTHY
        if is_outage
        else State.DEGRADED
    )
    resources = some(
        blocked or sorted({resource for rule in webhook.rules for resource in rule.resources}), 4
    )
    effect = "blocks" if is_outage else "can block" if webhook.fails_closed else "is skipped for"
    message = (
        f"the webhook {webhook.name} cannot be called, and {effect} {resources}: {found.finding.message}"
    )
    verdict = verdict_of(
        admission,
        Finding(state, found.finding.reason, found.finding.evidence, clean(message, 700), _advice(webhook)),
    )
    impact = f"Requests for {resources} that it covers " + (
        "are refused." if webhook.fails_closed else "pass unchecked."
    )
    return replace(
        verdict, impact=clean(impact), breaks=tuple(filter(None, blocked.values())), needs=found.needs
    )


def _blocked(
    admission: Admission, webhook: Webhook, found: WebhookFinding, context: RuleContext
) -> dict[str, Capability | None]:
    """What the cluster itself needs, among the things that the webhook covers."""
    labels = admission.labels_of("kube-system", context.facts) or {NAME_LABEL: "kube-system"}
    # CEL conditions are not evaluated, so with them only a seen failure counts.
    is_certain = not webhook.has_conditions
    leases_stop = is_certain or context.lease_writes is not Renewal.RENEWING
    covered = (
        (
            "pods",
            Capability.POD_CREATION,
            (is_certain or found.is_reported) and webhook.covers("CREATE", "", "pods", "pods/binding"),
        ),
        ("Nodes", None, is_certain and webhook.covers_nodes),
        ("Leases", Capability.LEASE_WRITES, leases_stop and _covers_leases(webhook, labels)),
        ("controllers' writes", Capability.WORKLOAD_WRITES, is_certain and _covers_controllers(webhook)),
    )
    return {name: capability for name, capability, is_covered in covered if is_covered}


def _covers_leases(webhook: Webhook, system_labels: Mapping[str, str]) -> bool:
    of_nodes = webhook.covers("UPDATE", "coordination.k8s.io", "leases") and webhook.selects_namespace(
        {NAME_LABEL: "kube-node-lease"}
    )
    return of_nodes or webhook.covers_system_leases(system_labels)


def _covers_controllers(webhook: Webhook) -> bool:
    return webhook.covers("UPDATE", "apps", "deployments/status") or webhook.covers(
        "CREATE", "", "pods/binding"
    )


def _advice(webhook: Webhook) -> str:
    fix = (
        f"Fix what is behind the Service {webhook.service}." if webhook.service else f"Fix {webhook.address}."
    )
    if not webhook.fails_closed:
        return fix
    patch = f'[{{"op":"replace","path":"/webhooks/{webhook.position}/failurePolicy","value":"Ignore"}}]'
    return (
        f"{fix} To let requests pass unchecked until then: "
        f"`kubectl patch {webhook.configuration} --type=json -p '{patch}'`"
    )
