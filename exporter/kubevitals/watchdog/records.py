"""What the policy reads and decides. Times are on the ledger's clock (see `Ledger`)."""

from enum import Enum, StrEnum, auto

from msgspec import Struct

from kubevitals.core.objects import Node
from kubevitals.core.reasons import Problem
from kubevitals.core.toggles import Readiness

LEDGER_FORMAT = 1


class Action(StrEnum):
    """Each is also the key of its settings."""

    REBOOT = "reboot"
    RESTART_KUBELET = "restart_kubelet"
    RESTORE_INTERNAL_IP = "restore_internal_ip"
    UNCORDON = "uncordon"


class Outcome(StrEnum):
    DONE = "done"
    FAILED = "failed"
    DRY_RUN = "dry_run"
    WITHHELD = "withheld"


class Ledger(Struct, frozen=True, kw_only=True):
    """All that must outlast the agent and the boot.

    Its clock is `boot_offset` plus the time since boot. At a new boot it resumes from `saved_at`.
    So it never runs faster than real time, and no jump of the wall clock can refill a budget.
    """

    format: int
    boot_id: str
    boot_offset: float
    saved_at: float
    attempts: dict[Action, tuple[float, ...]]
    saved_wall: float = 0
    answered_url: str = ""  # the kubelet endpoint that has answered on this node
    readiness: Readiness | None = None
    toggles: tuple[float, ...] = ()
    fault_at: float | None = None  # the last fault seen on the node itself
    internal_ips: tuple[str, ...] = ()
    paused: bool = False  # as the Node last said, for when the apiserver is down
    reboot_owed_since: float | None = None  # tried, and not yet happened
    reboot_accepted_at: float | None = None
    holds_lease: bool = False
    restart_owed: bool = False  # the InternalIP could not be put back
    recovered: bool = False  # from a fault or a boot, and not yet acted on


class Streak(Struct, frozen=True, kw_only=True):
    """The kubelet's latest polls."""

    problem: Problem | None = None
    polled: bool = False
    failures: int = 0  # in a row; exported
    counted: int = 0  # those of them that count toward a restart
    counted_since: float = 0
    lasted: float = 0


class Unit(Struct, frozen=True, kw_only=True):
    state: str = ""  # systemd's ActiveState
    result: str = "success"
    started_at: float | None = None
    error: str = ""  # why systemd cannot be asked

    @property
    def is_changing(self) -> bool:
        return self.state in ("activating", "deactivating", "reloading")

    @property
    def is_stopped(self) -> bool:
        """A hung kubelet that an operator stops is killed in the end, and so counts as failed."""
        return self.state == "inactive" or (self.state == "failed" and self.result == "timeout")


class OwnNode(Struct, frozen=True, kw_only=True):
    node: Node
    cordoned: bool = False
    cordoned_in_boot: str = ""  # set if the agent made the cordon
    paused: bool = False
    control_plane: bool = False
    being_removed: bool = False
    repaired_by: str = ""  # another remedy at work


class RebootPermission(Struct, frozen=True):
    """Whether the cluster allows a reboot. If it does, the agent holds the Lease."""

    at: float
    obstacle: "Guard | None" = None


class Guard(Struct, frozen=True):
    name: str
    text: str


class Seen(Struct, frozen=True, kw_only=True):
    streak: Streak
    node: OwnNode | None = None  # None while there is no fresh copy
    local_ips: tuple[str, ...] = ()  # the ledger's addresses that are on an interface
    ledger_fault: str = ""
    # Costly to learn, so they are fetched only when the policy asks.
    unit: Unit | None = None
    permission: RebootPermission | None = None


class Housekeeping(Enum):
    """Work that is no repair, and costs no budget."""

    READ_UNIT = auto()
    ASK_PERMISSION = auto()
    RELEASE_LEASE = auto()
    DROP_CORDON_MARK = auto()


class Withheld(Struct, frozen=True):
    action: Action
    finding: str
    guard: Guard


class Decision(Struct, frozen=True):
    step: Action | Housekeeping | None = None
    finding: str = ""
    withheld: tuple[Withheld, ...] = ()
