"""etcd members that are near their quota."""

from collections.abc import Iterable

from kubevitals.checks.quota.model import NEAR_QUOTA, SizeHistory, StorageSizeTarget
from kubevitals.checks.quota.probe import StorageSizeProbe
from kubevitals.checks.quota.rules import judge_quotas, shared_quota, stores_in
from kubevitals.core.check import CLUSTER_WIDE, Check, ProbeKind, Right
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.plan import Component, Plan
from kubevitals.core.verdicts import Result


class QuotaCheck(Check):
    name = "etcd-quota"
    risk_kinds = (NEAR_QUOTA,)
    memory = SizeHistory
    probes = {StorageSizeTarget: ProbeKind(StorageSizeProbe, every=120)}
    needs_cluster = False
    rights = (
        Right(
            CLUSTER_WIDE,
            ("get",),
            ("/metrics",),
            "The apiserver's metrics: request counts, and names of APIs and webhooks.",
        ),
    )

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component]:
        stores = stores_in(earlier)
        is_needed = (
            shared_quota(stores)
            and not any(store.endpoints for store in stores)
            and NEAR_QUOTA not in facts.settings.ignore
        )
        return (
            Component(
                name=self.name, other_targets=(StorageSizeTarget(self.name, None),) if is_needed else ()
            ),
        )

    def judge(self, component: Component, context: RuleContext) -> Iterable[Result]:
        return judge_quotas(component, context.facts)
