"""Things to probe. Equal targets share one schedule and one history."""

from pathlib import Path

from msgspec import Struct


class Tls(Struct, frozen=True):
    """PEM as bytes, or as a file that is read again when it changes."""

    ca: Path | bytes | None = None
    cert: Path | bytes | None = None
    key: Path | bytes | None = None
    server_name: str | None = None
    verify: bool = True
    http2: bool = False  # offer it by ALPN, as gRPC does

    def __repr__(self) -> str:
        return f"Tls(verify={self.verify})"  # the rest can be a private key


UNVERIFIED = Tls(verify=False)


class Target(Struct, frozen=True):
    component: str


class HttpTarget(Target, frozen=True):
    url: str
    tls: Tls = UNVERIFIED
    # A scheduler signs a certificate for itself at start-up and works on long after it has expired.
    may_be_expired: bool = False


class ApiserverTarget(Target, frozen=True):
    server: str | None  # None is the server in our kubeconfig, which may be a load balancer


class EtcdTarget(Target, frozen=True):
    url: str
    tls: Tls | None


class StoreReadTarget(Target, frozen=True):
    """A read of a missing object through an apiserver, which has to ask the store."""

    server: str | None
    group: str
    resource: str


class CanaryTarget(Target, frozen=True):
    """Small requests to nodes through an apiserver, and so through its tunnel."""

    server: str | None


class SshSyncTarget(Target, frozen=True):
    server: str | None


class KonnectivityTarget(Target, frozen=True):
    url: str  # of the health port, with no path
    admin_url: str | None = None  # where old versions keep their metrics, if we can get there
