"""The one shape of a probe."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from kubevitals.kube.connection import Connection
from kubevitals.kube.kubeconfig import Access
from kubevitals.model.metrics import LATENCY_BOUNDS, Histogram, Metric, Sample
from kubevitals.model.observations import Observation
from kubevitals.model.plan import Plan

# A kept connection hides an expired certificate and a full accept queue.
CONNECTION_LIFETIME = 60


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
    plan: Callable[[], Plan] = Plan  # for what changes too often to be a part of a target
    one_shot: bool = False
    histograms: dict[Metric, Histogram] = field(default_factory=dict)

    def observe(self, metric: Metric, seconds: float) -> None:
        self.histograms.setdefault(metric, Histogram(LATENCY_BOUNDS)).observe(seconds)

    def samples(self) -> list[Sample]:
        return [metric(histogram) for metric, histogram in self.histograms.items()]


class ThroughApiserver:
    """The part that all probes through an apiserver share."""

    def __init__(self, server: str | None, surroundings: Surroundings) -> None:
        assert surroundings.access
        self._connection = Connection(surroundings.access, server)
        self._surroundings = surroundings

    async def close(self) -> None:
        await self._connection.close()
