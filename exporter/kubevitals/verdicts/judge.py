"""Which rule judges which kind of component."""

from collections.abc import Callable
from typing import Any

from kubevitals.model.facts import Facts
from kubevitals.model.plan import Apiservers, Component, Konnectivity, Plan, Replicated, Store, Tunnel
from kubevitals.model.states import Kind
from kubevitals.model.verdicts import Verdict
from kubevitals.verdicts.apiservers import judge_apiservers
from kubevitals.verdicts.court import Court
from kubevitals.verdicts.konnectivity import judge_konnectivity
from kubevitals.verdicts.replicated import judge_replicated
from kubevitals.verdicts.stores import judge_store
from kubevitals.verdicts.tunnel import judge_tunnel

RULES: dict[type[Component], Callable[[Any, Court], Verdict | None]] = {
    Replicated: judge_replicated,
    Apiservers: judge_apiservers,
    Store: judge_store,
    Konnectivity: judge_konnectivity,
    Tunnel: judge_tunnel,
}


def judge(plan: Plan, facts: Facts) -> tuple[Verdict, ...]:
    """Verdicts in the order in which people read them."""
    court = Court(facts)
    for component in plan.components:
        if verdict := RULES[type(component)](component, court):
            court.earlier[component.name] = verdict
    return tuple(sorted(court.earlier.values(), key=lambda verdict: list(Kind).index(verdict.kind)))
