"""What probes saw. Times are on our monotonic clock unless they say otherwise."""

from msgspec import Struct

from kubevitals.model.reasons import Problem


class Reply(Struct, frozen=True):
    """What a target said. Each kind of probe has its own."""


class HealthReply(Reply, frozen=True):
    checks: tuple[tuple[str, bool], ...] = ()

    @property
    def failed(self) -> list[str]:
        return [name for name, ok in self.checks if not ok]


class Member(Struct, frozen=True):
    id: int
    name: str
    urls: tuple[str, ...] = ()
    learner: bool = False


class EtcdReply(Reply, frozen=True, kw_only=True):
    member_id: int
    cluster_id: int = 0
    leader_id: int = 0
    term: int = 0
    index: int = 0
    applied: int = 0
    size: int = 0
    learner: bool = False
    quorum: bool | None = None  # whether a linearizable read passed; None if it cannot be tried
    alarms: tuple[str, ...] = ()
    members: tuple[Member, ...] = ()


class CanaryReply(Reply, frozen=True, kw_only=True):
    nothing_to_ask: Problem | None = None
    crossed_at: float | None = None  # when a request last crossed
    proven: int = 0  # Ready nodes whose latest request crossed
    cut_off: tuple[tuple[str, str], ...] = ()  # node, and what its request ran into
    dead: bool = False  # nodes are cut off, and nothing crosses
    not_tried: str = ""  # what the apiserver said when it did not dial a node
    doubted: int = 0  # nodes that fail, whose kubelets may be the cause


class SshSyncReply(Reply, frozen=True):
    """The SSH tunneler reveals an age only once it is too great."""

    nodes_age: int | None = None
    key_age: int | None = None


class KonnectivityReply(HealthReply, frozen=True):
    connections: float | None = None  # a server's agents, or an agent's servers
    dial_failures: tuple[tuple[str, float], ...] = ()


class Observation(Struct, frozen=True, kw_only=True):
    problem: Problem | None = None
    reply: Reply | None = None  # present whenever the target answered, even with bad news
    certificate_expiry: float | None = None  # wall clock


class Track(Struct, frozen=True, kw_only=True):
    """A target's latest confirmed observation, and what matters of its past."""

    last: Observation
    at: float  # when the latest probe began
    first_try: float
    reached: bool = False  # it has answered at some time
    failing_since: float | None = None

    @property
    def problem(self) -> Problem | None:
        return self.last.problem

    @property
    def reply(self) -> Reply | None:
        return self.last.reply
