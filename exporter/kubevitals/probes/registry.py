"""Which probe serves which kind of target."""

from collections.abc import Callable
from typing import Any

from kubevitals.model.targets import (
    ApiserverTarget,
    CanaryTarget,
    EtcdTarget,
    HttpTarget,
    KonnectivityTarget,
    SshSyncTarget,
    StoreReadTarget,
    Target,
)
from kubevitals.probes.apiserver import ApiserverProbe
from kubevitals.probes.base import Probe, Surroundings
from kubevitals.probes.canary import CanaryProbe
from kubevitals.probes.health import HttpProbe
from kubevitals.probes.konnectivity import KonnectivityProbe
from kubevitals.probes.ssh import SshSyncProbe
from kubevitals.probes.store_read import StoreReadProbe


def _etcd_probe(target: EtcdTarget, surroundings: Surroundings) -> Probe:
    from kubevitals.probes.etcd import EtcdProbe  # gRPC is large, and most installations never need it

    return EtcdProbe(target, surroundings)


PROBES: dict[type[Target], Callable[[Any, Surroundings], Probe]] = {
    HttpTarget: HttpProbe,
    ApiserverTarget: ApiserverProbe,
    StoreReadTarget: StoreReadProbe,
    EtcdTarget: _etcd_probe,
    CanaryTarget: CanaryProbe,
    SshSyncTarget: SshSyncProbe,
    KonnectivityTarget: KonnectivityProbe,
}


def probe_for(target: Target, surroundings: Surroundings) -> Probe:
    return PROBES[type(target)](target, surroundings)
