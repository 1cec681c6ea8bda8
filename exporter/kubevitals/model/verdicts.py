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
    silent: bool = False  # our probe got no answer, and that is not held against it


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


class NodeRow(Struct, frozen=True, gc=False):
    name: str
    ready: bool
    recent_toggles: int = 0
    toggles: int = 0
    ip_missing: bool = False
    reason: str = ""  # of its present or latest outage

    @property
    def message(self) -> str:
        troubles = {
            "not Ready": not self.ready,
            f"returned to Ready {self.recent_toggles} times lately": self.recent_toggles > 1,
            "no InternalIP": self.ip_missing,
        }
        return "; ".join(text for text, holds in troubles.items() if holds) + (
            f" ({self.reason})" if self.reason else ""
        )


class NodeReport(Struct, frozen=True, kw_only=True):
    """Nodes do not enter the cluster's state: a few dead workers are no outage of the control plane."""

    message: str
    is_fresh: bool = True
    total: int = 0
    ready: int = 0
    troubled: tuple[NodeRow, ...] = ()  # the worst, if there are many
    troubled_count: int = 0
    # Every node, in groups that stay the same object until a row changes, so that text can be kept.
    shards: tuple[tuple[NodeRow, ...], ...] = ()
    samples: tuple[Sample, ...] = ()


class Snapshot(Struct, frozen=True, kw_only=True):
    time: float  # wall clock
    made_at: float = 0  # monotonic
    components: tuple[Verdict, ...] = ()
    notes: tuple[str, ...] = ()
    nodes: NodeReport | None = None
    changes: tuple[Change, ...] = ()
    samples: tuple[Sample, ...] = ()  # counters and the like, which belong to no verdict

    @property
    def state(self) -> State:
        return worst(component.state for component in self.components)

    def get(self, name: str) -> Verdict | None:
        return next((component for component in self.components if component.name == name), None)
