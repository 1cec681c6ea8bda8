"""Webhooks that work today, and can lock the cluster out or are about to expire."""

from collections.abc import Iterator

from msgspec.structs import replace

from kubevitals.checks.admission.model import LOCK_OUT, Admission, WebhookReplica
from kubevitals.checks.shared.expiry import expiry_risks, longest_lived
from kubevitals.core.facts import Facts
from kubevitals.core.text import some
from kubevitals.core.verdicts import Risk


def webhook_risks(admission: Admission, facts: Facts) -> Iterator[Risk]:
    for replica in admission.replicas:
        webhook = replica.webhook
        if covered := _needed_to_recover(replica, admission, facts):
            message = (
                f"It fails closed and covers {some(covered)}. If it goes down, it can block its own recovery."
            )
            advice = (
                "Exempt them with a namespaceSelector or narrower rules: "
                f"`kubectl edit {webhook.configuration}`."
            )
            yield Risk(LOCK_OUT, replica.name, message, advice)
        advice = f"Renew the webhook's CA, and update the bundle: `kubectl edit {webhook.configuration}`."
        yield from expiry_risks(
            f"caBundle of {webhook.configuration}", longest_lived(webhook.ca_certificates), advice, facts
        )
        for status in facts.statuses(replica.targets):
            subject = f"certificate of the webhook at {webhook.service or webhook.address}"
            yield from expiry_risks(subject, status.certificate, "Renew it, and restart the webhook.", facts)


def _needed_to_recover(replica: WebhookReplica, admission: Admission, facts: Facts) -> list[str]:
    webhook = replica.webhook
    if not webhook.fails_closed or webhook.has_conditions:
        return []

    def selects(namespace: str) -> bool:
        labels = admission.labels_of(namespace, facts)
        return not webhook.namespace_selector or (labels is not None and webhook.selects_namespace(labels))

    covered = {
        "its own pods": _covers_own_pods(replica) and webhook.service and selects(webhook.service.namespace),
        "Nodes": webhook.covers_nodes,
        "Leases in kube-system": selects("kube-system")
        and replace(webhook, namespace_selector=()).covers_system_leases({}),
    }
    return [name for name, is_covered in covered.items() if is_covered]


def _covers_own_pods(replica: WebhookReplica) -> bool:
    """Of its pods' labels, only those in the Service's selector are known. Any other may exempt them."""
    labels = dict(replica.service.selector) if replica.service else {}
    selected = all(each.key in labels and each.matches(labels) for each in replica.webhook.object_selector)
    return bool(labels) and selected and replica.webhook.has_rule_for("CREATE", "", "pods")
