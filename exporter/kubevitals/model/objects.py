"""The little that we keep of the cluster's objects. Times are seconds on the cluster's wall clock."""

from msgspec import Struct


class Query(Struct, frozen=True):
    """What one watch follows."""

    resource: str
    namespace: str = ""
    labels: str = ""
    fields: str = ""


NODES = Query("nodes")
SYSTEM_LEASES = Query("leases", "kube-system")
QUOTA_VARIABLE = "ETCD_QUOTA_BACKEND_BYTES"


class HttpGet(Struct, frozen=True):
    """A pod's own probe. Its headers can hold a token, so they are never decoded."""

    port: int | str
    path: str = "/"
    host: str = ""
    scheme: str = "HTTP"


class Container(Struct, frozen=True):
    name: str
    argv: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    ports: tuple[tuple[str, int], ...] = ()
    probe: HttpGet | None = None

    def __repr__(self) -> str:
        return f"Container({self.name!r})"  # the rest can hold secrets


class Pod(Struct, frozen=True, kw_only=True):
    name: str
    namespace: str = "kube-system"
    labels: tuple[tuple[str, str], ...] = ()
    created: float = 0
    node: str = ""
    ip: str = ""
    host_network: bool = False
    ready: bool = False
    has_been_ready: bool = False
    static: bool = False
    per_node: bool = False
    leaving: bool = False
    containers: tuple[Container, ...] = ()

    def label(self, key: str) -> str:
        return next((value for name, value in self.labels if name == key), "")


class Node(Struct, frozen=True, kw_only=True, gc=False):
    name: str
    uid: str = ""
    created: float = 0
    status: str = "True"  # of the Ready condition; empty if there is none
    reason: str = ""
    since: float = 0
    internal_ips: tuple[str, ...] = ()
    external_ips: tuple[str, ...] = ()

    @property
    def ready(self) -> bool:
        return self.status == "True"


class Lease(Struct, frozen=True, kw_only=True):
    name: str
    holder: str = ""
    duration: float = 15
    renewed: float = 0
    apiserver_host: str = ""  # set on an apiserver's identity Lease


class Endpoint(Struct, frozen=True):
    address: str
    pod: str = ""
    node: str = ""
    ready: bool = True


class EndpointSlice(Struct, frozen=True):
    name: str
    endpoints: tuple[Endpoint, ...]
    ports: tuple[tuple[str, int], ...]
