"""The one shape of a probe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from kubevitals.kube.connection import Connection
from kubevitals.kube.kubeconfig import Access
from kubevitals.model.observations import Observation


class Probe(Protocol):
    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        """Look once. May raise Failure if the target said nothing."""

    async def close(self) -> None:
        """Drop connections. The next look makes new ones."""


@dataclass
class Surroundings:
    """What probes may need beyond their target."""

    access: Access | None
    namespace: Callable[[], str]


class ThroughApiserver:
    """The part that all probes through an apiserver share."""

    def __init__(self, server: str | None, surroundings: Surroundings) -> None:
        assert surroundings.access
        self._connection = Connection(surroundings.access, server)
        self._surroundings = surroundings

    async def close(self) -> None:
        await self._connection.close()
