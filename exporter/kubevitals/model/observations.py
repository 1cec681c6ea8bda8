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
