"""Certificates that are about to expire. Those of webhooks and APIServices are in their own checks."""

from collections.abc import Iterable

from kubevitals.checks.certificates.model import AUTHENTICATION, CLUSTER_CAS, FilesTarget
from kubevitals.checks.certificates.probe import FilesProbe
from kubevitals.checks.certificates.rules import judge_certificates
from kubevitals.checks.etcd.settings import EtcdSettings
from kubevitals.checks.shared.expiry import CERTIFICATE_EXPIRING
from kubevitals.core.check import FOLLOW, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Plan
from kubevitals.core.verdicts import Result


class CertificatesCheck(Check):
    name = "certificates"
    risk_kinds = (CERTIFICATE_EXPIRING,)
    probes = {FilesTarget: ProbeKind(FilesProbe, every=12, every_in_fleet=120)}
    needs_cluster = False
    rights = (
        Right(
            "kube-system", FOLLOW, ("configmaps",), "The cluster's public CA certificates.", (AUTHENTICATION,)
        ),
    )

    def watches(self, facts: Facts) -> Iterable[Query]:
        return (CLUSTER_CAS,)

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        settings = facts.settings
        # In a fleet, this machine's files belong to no one cluster.
        own = () if facts.setup.in_fleet else settings.risks.certificate_files
        target = FilesTarget(
            self.name, own, settings.section(EtcdSettings).credentials, not facts.setup.in_fleet
        )
        return (Component(name=self.name, other_targets=(target,)),)

    def judge(self, component: Component, context: RuleContext) -> Iterable[Result]:
        return judge_certificates(component, context)
