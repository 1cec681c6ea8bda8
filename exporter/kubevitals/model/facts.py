"""The inputs of the two pure steps: an Inventory for discovery, Facts for verdicts."""

from collections.abc import Mapping

from msgspec import Struct

from kubevitals.model.objects import EndpointSlice, Lease, Node, Pod, Query
from kubevitals.model.observations import Member, Track
from kubevitals.model.reasons import Problem
from kubevitals.model.targets import Target


class Inventory(Struct, frozen=True, kw_only=True):
    """The last known objects. It changes seldom, and discovery runs only when it does."""

    server: str | None = None  # the kubeconfig's; None with no cluster
    namespace: str = "default"
    node_name: str = ""  # the host whose loopback is ours
    file_limit: int | None = None  # how many files this process may open
    pods: Mapping[Query, tuple[Pod, ...]] = {}
    slices: Mapping[Query, tuple[EndpointSlice, ...]] = {}
    leases: Mapping[Query, frozenset[str]] = {}
    nodes: Mapping[str, Node] | None = None  # None until they have been listed
    node_at: Mapping[str, str] = {}  # a Node's name, by that name or any of its addresses
    forbidden: frozenset[Query] = frozenset()
    unlisted: frozenset[Query] = frozenset()  # no list yet, for any other cause: not the same as empty
    # What probes have taught us.
    memberships: Mapping[str, tuple[Member, ...]] = {}
    member_ids: Mapping[str, int] = {}  # by URL
    apiserver_checks: frozenset[str] = frozenset()


class LeaseSight(Struct, frozen=True):
    """A Lease, timed on our own clock because its stamps come from another machine's."""

    lease: Lease
    seen_at: float  # when we first saw it as it is now
    changed: bool  # whether that was a change before our eyes


class LeaseView(Struct, frozen=True):
    sights: Mapping[str, LeaseSight]
    fresh_since: float
    confirmed_at: float


class Facts(Struct, frozen=True, kw_only=True):
    now: float  # monotonic
    cluster_time: float  # the apiserver's wall clock
    started: float = 0  # monotonic, when we began to look
    one_shot: bool = False
    startup_grace: float = 120
    tracks: Mapping[Target, Track] = {}
    nodes: Mapping[str, Node] = {}
    leases: Mapping[Query, LeaseView] = {}  # fresh watches only
    blind: Mapping[Query, Problem] = {}  # watches that cannot be trusted now
    worked: frozenset[tuple[str, str]] = frozenset()  # component and replica; "" for the whole

    def track(self, target: Target | None) -> Track | None:
        return self.tracks.get(target) if target else None
