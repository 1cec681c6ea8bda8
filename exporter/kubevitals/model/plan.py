"""What discovery found: components, their replicas, and the ways to learn about each."""

from collections.abc import Mapping

from msgspec import Struct

from kubevitals.model.objects import Pod, Query
from kubevitals.model.observations import Member
from kubevitals.model.states import Kind
from kubevitals.model.targets import ApiserverTarget, EtcdTarget, SshSyncTarget, StoreReadTarget, Target


class Presence(Struct, frozen=True):
    """What a replica's pod, or its entry in an EndpointSlice, says."""

    source: Query
    ready: bool
    created: float | None = None
    has_been_ready: bool = False


class Replica(Struct, frozen=True, kw_only=True):
    name: str
    target: Target | None = None
    why_no_target: str = "it has no address"
    may_refuse: bool = False  # we guessed the address, so a refusal proves nothing
    pod: Presence | None = None
    node: str = ""
    tied_to_node: bool = False  # it should exist for as long as its Node does
    vanished: bool = False


class Component(Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind
    impact: str

    def targets(self) -> list[Target]:
        raise NotImplementedError


class Election(Struct, frozen=True):
    leases: Query
    lease: str
    certain: bool = False  # its flags ask for it, so a missing Lease means no leader


class Replicated(Component, frozen=True, kw_only=True):
    replicas: tuple[Replica, ...] = ()
    sources: tuple[Query, ...] = ()  # where its replicas would show
    election: Election | None = None
    refusal: str = ""  # why we do not check it at all
    seen: bool = False  # it has had a replica or a Lease, so having none is an outage

    def targets(self) -> list[Target]:
        return [replica.target for replica in self.replicas if replica.target]


class Apiservers(Replicated, frozen=True, kw_only=True):
    entrance: Replica  # the server in our kubeconfig
    disagreement: str = ""

    def targets(self) -> list[Target]:
        return [replica.target for replica in (*self.replicas, self.entrance) if replica.target]


class StoreMember(Replica, frozen=True, kw_only=True):
    id: int | None = None
    learner: bool = False
    started: bool = True
    quota: int | None = None
    # Reads through apiservers that name this member alone, and so speak for it.
    reads: tuple[StoreReadTarget, ...] = ()


class Store(Component, frozen=True, kw_only=True):
    members: tuple[StoreMember, ...] = ()
    membership: tuple[Member, ...] = ()  # as etcd itself last listed it
    endpoints: tuple[EtcdTarget, ...] = ()
    reads: tuple[StoreReadTarget, ...] = ()
    apiservers: tuple[ApiserverTarget, ...] = ()
    checks: tuple[tuple[ApiserverTarget, str], ...] = ()  # apiservers' own checks of this store
    resources: tuple[tuple[str, str], ...] = ()  # group and resource; empty for the main store
    holds_leases: bool = False
    assumed: bool = False  # the layout cannot be read, so this may be the main store again
    known_to_work: bool = False  # an apiserver cannot become Ready without it

    def targets(self) -> list[Target]:
        return [*self.endpoints, *self.reads]


class Konnectivity(Replicated, frozen=True, kw_only=True):
    total: int  # `replicas` is a sample of this many


class Itinerary(Struct, frozen=True, kw_only=True):
    """Where the canary may go."""

    methods: tuple[str, ...] = ()  # of "pod" and "node", in order of preference
    nodes: tuple[str, ...] = ()  # the Ready ones
    pods: Mapping[str, Pod] = {}  # one of ours, by Ready node
    tunnelled: bool = False


class Tunnel(Component, frozen=True, kw_only=True):
    type: str
    paths: tuple[Replica, ...]  # one through each apiserver
    entrance: Replica
    itinerary: Itinerary
    grace: float
    ssh_syncs: Mapping[str, SshSyncTarget] = {}  # by path
    keys_can_sync: bool = False
    unlisted: Query | None = None  # a list without which we cannot tell what there is to ask

    def targets(self) -> list[Target]:
        canaries = (path.target for path in (*self.paths, self.entrance) if path.target)
        return [*(canaries if self.itinerary.methods else ()), *self.ssh_syncs.values()]


class Plan(Struct, frozen=True):
    """Components stand in the order in which they are judged: causes before their symptoms."""

    components: tuple[Component, ...] = ()
    notes: tuple[str, ...] = ()

    def targets(self) -> set[Target]:
        return {target for component in self.components for target in component.targets()}

    def get(self, name: str) -> Component | None:
        return next((component for component in self.components if component.name == name), None)
