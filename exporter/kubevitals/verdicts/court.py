"""What every rule has before it."""

from dataclasses import dataclass, field
from functools import cached_property

from kubevitals.model.facts import Facts
from kubevitals.model.objects import SYSTEM_LEASES
from kubevitals.model.reasons import Problem, Reason
from kubevitals.model.verdicts import Verdict
from kubevitals.verdicts import leases
from kubevitals.verdicts.leases import Pulse

_OUR_OWN_TROUBLE = (
    Reason.PENDING,
    Reason.FORBIDDEN,
    Reason.UNAUTHORIZED,
    Reason.LOGIN_FAILED,
    Reason.OUT_OF_REACH,
)


@dataclass
class Court:
    facts: Facts
    earlier: dict[str, Verdict] = field(default_factory=dict)  # verdicts already reached

    @cached_property
    def writes(self) -> Pulse | None:
        return leases.writes(self.facts)

    @cached_property
    def objects_frozen(self) -> Problem | None:
        """Why objects may be out of date although their watches stay open."""
        if self.writes is Pulse.STOPPED:
            return Problem(Reason.WRITES_STALLED, "etcd takes no writes, so Leases and pods show nothing")
        # The Lease watch lists again whenever it is silent, so it is the first to notice a dead store.
        blind = self.facts.blind.get(SYSTEM_LEASES)
        return None if blind is None or blind.reason is Reason.FORBIDDEN else as_staleness(blind)


def as_staleness(problem: Problem) -> Problem:
    """Why a watch fails is the apiserver's trouble; to a component it means only that we cannot see."""
    if problem.reason in _OUR_OWN_TROUBLE:
        return problem
    return Problem(Reason.STALE, f"our copy of the cluster's objects is stale ({problem.detail})")
