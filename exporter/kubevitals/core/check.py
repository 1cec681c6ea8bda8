"""The one shape of a check. docs/architecture.md shows how to add one."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, Protocol

from msgspec import Struct

from kubevitals.core.clock import Clock
from kubevitals.core.context import RuleContext
from kubevitals.core.facts import Facts
from kubevitals.core.metrics import Metric
from kubevitals.core.objects import Query
from kubevitals.core.observations import Observation, ProbeStatus
from kubevitals.core.plan import Component, Note, Plan
from kubevitals.core.reasons import ReasonCode
from kubevitals.core.section import Section
from kubevitals.core.targets import Target
from kubevitals.core.verdicts import Result

CLUSTER_WIDE, OWN_NAMESPACE = "(cluster)", "(own)"
FOLLOW = ("list", "watch")


class Probe(Protocol):
    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        """Ask once. May raise Failure if the target said nothing."""

    async def close(self) -> None:
        """Drop connections. The next call makes new ones."""


class ProbeKind(Struct, frozen=True):
    make: Callable[[Any, Any], Probe]  # from a target and a ProbeContext
    every: float = 1  # in units of the `interval` setting
    every_in_fleet: float = 0  # if a fleet asks less often than that, for as long as nothing fails
    most_per_interval: float = math.inf  # past this, the targets that work are asked less often


class Right(Struct, frozen=True):
    """An RBAC rule. The chart's roles and the manual's table are made from these."""

    where: str  # a namespace, CLUSTER_WIDE or OWN_NAMESPACE
    verbs: tuple[str, ...]
    resources: tuple[str, ...]  # as kubectl spells them, or URLs that begin with a slash
    exposes: str
    names: tuple[str, ...] = ()
    active: bool = False  # granted only for active checks


class ObjectEvent(Struct, frozen=True):
    query: Query
    key: str
    old: Any
    new: Any
    listed: bool  # a list brought it, so it may have happened at any time since the last event


class Memory:
    """What a check remembers. Only events change it; the rules only read it."""

    def on_object(self, event: ObjectEvent, clock: Clock) -> None:
        """A watched object came, changed or went."""

    def on_probe(self, target: Target, status: ProbeStatus) -> bool:
        """A probe finished. Returns whether discovery has to run again."""
        return False

    def on_tick(self, facts: Facts) -> None:
        """The rules are about to run."""


class Check(Protocol):
    """A subclass sets what it needs. None of its methods does I/O or keeps state."""

    name: str
    component_names: tuple[str, ...] = ()  # with `risk_kinds`, what `ignore` accepts
    risk_kinds: tuple[str, ...] = ()
    reasons: Collection[ReasonCode] = ()
    metrics: tuple[Metric, ...] = ()
    settings: type[Section] | None = None
    rights: tuple[Right, ...] = ()
    probes: Mapping[type[Target], ProbeKind] = {}
    memory: type[Memory] = Memory
    needs_cluster: bool = True

    def watches(self, facts: Facts) -> Iterable[Query]:
        return ()

    def discover(self, facts: Facts, earlier: Plan) -> Iterable[Component | Note]:
        """`earlier` holds what the checks before this one have just found."""
        return (Component(name=self.name),)

    def judge(self, component: Any, context: RuleContext) -> Iterable[Result]:
        """Called for each component that `discover` gave."""
