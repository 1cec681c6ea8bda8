"""What we conclude."""

from msgspec import Struct

from kubevitals.model.metrics import Sample
from kubevitals.model.reasons import Reason
from kubevitals.model.states import Evidence, Kind, State, worst


class ReplicaVerdict(Struct, frozen=True):
    name: str
    state: State
    reason: Reason
    evidence: Evidence
    message: str
    checks: tuple[tuple[str, bool], ...] = ()
    certificate_expiry: float | None = None


class Leader(Struct, frozen=True):
    name: str
    identity: str  # differs for each run of a process, so a restart counts as a change


class Verdict(Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind
    state: State
    reason: Reason
    message: str
    impact: str = ""
    replicas: tuple[ReplicaVerdict, ...] = ()
    leader: Leader | None = None
    details: dict[str, object] = {}  # extra JSON fields of this kind of component
    samples: tuple[Sample, ...] = ()  # extra metrics of this kind of component

    @property
    def advice(self) -> str:
        """What to try. When replicas are the cause, their reason says more than ours."""
        if self.reason is Reason.REPLICAS_DOWN:
            broken = (each.reason for each in self.replicas if each.state is State.UNHEALTHY)
            return next(broken, self.reason).advice
        return self.reason.advice


class Change(Struct, frozen=True):
    time: float  # wall clock
    component: str
    previous: State
    state: State
    reason: Reason
    message: str


class Snapshot(Struct, frozen=True, kw_only=True):
    time: float  # wall clock
    made_at: float = 0  # monotonic
    components: tuple[Verdict, ...] = ()
    notes: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    samples: tuple[Sample, ...] = ()  # counters and the like, which belong to no verdict

    @property
    def state(self) -> State:
        return worst(component.state for component in self.components)

    def get(self, name: str) -> Verdict | None:
        return next((component for component in self.components if component.name == name), None)
