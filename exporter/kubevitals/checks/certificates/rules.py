"""Turns certificates into risks."""

from collections.abc import Iterator
from itertools import chain

from kubevitals.checks.apiserver.model import Apiservers
from kubevitals.checks.certificates.model import CLUSTER_CAS, OWN_CERTIFICATE, FilesReply, FoundCertificate
from kubevitals.checks.shared.expiry import expiry_risks
from kubevitals.core.certificates import Certificate
from kubevitals.core.context import RuleContext
from kubevitals.core.evidence import unknown
from kubevitals.core.facts import Facts
from kubevitals.core.plan import Component, warning
from kubevitals.core.reasons import Problem, Reason
from kubevitals.core.resources import SYSTEM_LEASES
from kubevitals.core.states import APISERVER
from kubevitals.core.targets import HttpTarget
from kubevitals.core.text import timestamp
from kubevitals.core.verdicts import Concern, Result

SERVING = "serving certificate"  # the alert rules know these subjects by this start


def judge_certificates(component: Component, context: RuleContext) -> Iterator[Result]:
    facts = context.facts
    if facts.setup.server and (skipped := context.not_checked(component.name, CLUSTER_CAS)):
        yield skipped
    files = facts.reply(component.other_targets[0], FilesReply) or FilesReply()
    yield from (warning(f"risks.certificate_files: {text}.") for text in files.warnings)
    # One certificate can be met in several places, and is one risk.
    named: dict[Certificate, FoundCertificate] = {}
    for found in (
        *chain.from_iterable(facts.objects(CLUSTER_CAS)),
        *sorted(files.found, key=lambda each: each.may_rotate),
    ):
        named.setdefault(found.certificate, found)
    for found in (*named.values(), *(each for each in _serving(facts) if each.certificate not in named)):
        yield from expiry_risks(
            found.subject, found.certificate, found.advice, facts, may_rotate=found.may_rotate
        )
    yield from _own_expired(files, context)


def _serving(facts: Facts) -> Iterator[FoundCertificate]:
    advice = "Renew it, and restart that replica. With kubeadm: `kubeadm certs renew all`."
    for component in facts.plan.components:
        replicas = (
            (*component.replicas, component.kubeconfig_endpoint)
            if isinstance(component, Apiservers)
            else component.replicas
        )
        seen = set()
        for replica in replicas:
            status = facts.status(replica.target)
            is_verified = not (isinstance(replica.target, HttpTarget) and replica.target.may_be_expired)
            if status and status.certificate and is_verified and status.certificate not in seen:
                seen.add(status.certificate)
                yield FoundCertificate(
                    f"{SERVING} of {component.name} {replica.name}", status.certificate, advice
                )


def _own_expired(files: FilesReply, context: RuleContext) -> Iterator[Concern]:
    """The apiserver answers only 401, and does not say why."""
    for found in files.found:
        if found.subject == OWN_CERTIFICATE and found.certificate.expires < context.facts.wall_time:
            detail = f"the client certificate of kubevitals expired at {timestamp(found.certificate.expires)}"
            if (
                problem := context.facts.watch(SYSTEM_LEASES).problem
            ) and problem.reason is Reason.UNAUTHORIZED:
                yield Concern(APISERVER, unknown(Problem(Reason.UNAUTHORIZED, detail, found.advice)))
