"""The user's own components, and the components that `expect` lists."""

from collections.abc import Iterable, Iterator

from kubevitals.checks.custom.discovery import by_name, find_custom, query_for
from kubevitals.checks.shared.pods import SYSTEM_PODS
from kubevitals.checks.shared.replicated import judge_replicated
from kubevitals.core.check import Check, ProbeKind
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Note, Plan, Replicated
from kubevitals.core.states import Kind
from kubevitals.core.targets import HttpTarget
from kubevitals.core.verdicts import Result
from kubevitals.kube.health import HttpProbe

_EXPECTED = "expect"


class CustomCheck(Check):
    name = "custom"
    probes = {HttpTarget: ProbeKind(HttpProbe)}
    needs_cluster = False

    def watches(self, facts: Facts) -> Iterable[Query]:
        return filter(None, map(query_for, facts.settings.components))

    def discover(self, facts: Facts, earlier: Plan) -> Iterator[Component | Note]:
        settings = facts.settings
        for wanted in settings.components:
            component = find_custom(wanted, facts)
            if (
                component.seen
                or wanted.name in settings.expect
                or not all(map(facts.is_listed, component.sources))
            ):
                yield component
            else:
                yield Component(name=wanted.name)  # it still replaces a built-in one
                yield Note(
                    f"Nothing has matched {wanted.name} yet. List it under `expect` if that is an outage."
                )
        known = {each.name for each in earlier.components} | {each.name for each in settings.components}
        yield from (by_name(name, (SYSTEM_PODS,)) for name in settings.expect if name not in known)
        if _EXPECTED not in known:
            yield Component(name=_EXPECTED)

    def judge(self, component: Component, context: RuleContext) -> Iterator[Result]:
        if isinstance(component, Replicated):
            yield judge_replicated(component, context)
        elif component.name == _EXPECTED:  # a built-in check has found nothing to judge
            for name in context.facts.settings.expect:
                absent = context.facts.plan.get(name)
                if absent and absent.kind is not Kind.TUNNEL and name not in context.verdicts:
                    yield judge_replicated(
                        Replicated(name=name, kind=absent.kind, impact=absent.impact), context
                    )
