"""Deployments and Events, in which controllers record their work and their failures."""

import re
from datetime import datetime

from msgspec import Struct, field

from kubevitals.core.objects import Query, Resource, unplanned
from kubevitals.core.wire import Condition, Meta, Reference, TimedMeta, Wire, find_condition, seconds

_FAILED_WEBHOOK = re.compile(r'failed calling webhook "([\w.-]{1,253})"')


def failed_webhook_in(message: str) -> str:
    """Only the name is taken: the rest of the message holds the webhook's URL."""
    match = _FAILED_WEBHOOK.search(message)
    return match[1] if match else ""


class _DeploymentMeta(TimedMeta):
    generation: int = 0


class _DeploymentSpec(Wire):
    replicas: int = 1


class _DeploymentStatus(Wire):
    observed_generation: int = 0
    conditions: list[Condition] | None = None


class WireDeployment(Wire):
    metadata: _DeploymentMeta
    spec: _DeploymentSpec = field(default_factory=_DeploymentSpec)
    status: _DeploymentStatus = field(default_factory=_DeploymentStatus)

    @property
    def is_observed(self) -> bool:
        return self.status.observed_generation >= self.metadata.generation


class Deployment(Struct, frozen=True, gc=False):
    waiting_since: float | None  # when it got a change that the controller has not seen
    worked_at: float  # when the controller last wrote its status
    failed_webhook: str = ""
    failed_at: float = 0


def _deployment(wire: WireDeployment) -> Deployment:
    meta, conditions = wire.metadata, wire.status.conditions
    # A quota or a policy refuses the ReplicaSet. The controller has tried, but does not note the generation.
    refused = find_condition(conditions, "Progressing").reason == "ReplicaSetCreateError"
    waits = not (wire.is_observed or refused or meta.deletion_timestamp)
    failure = find_condition(conditions, "ReplicaFailure")
    return Deployment(
        waiting_since=meta.changed() if waits else None,
        worked_at=meta.changed(status=True),
        failed_webhook=failed_webhook_in(failure.message) if wire.spec.replicas else "",
        failed_at=seconds(failure.last_transition_time),
    )


class _Series(Wire):
    count: int = 0
    last_observed_time: datetime | None = None


class WireEvent(Wire):
    metadata: Meta
    involved_object: Reference = field(default_factory=Reference)
    message: str = ""
    count: int = 0
    last_timestamp: datetime | None = None
    event_time: datetime | None = None
    series: _Series = field(default_factory=_Series)
    reporting_component: str = ""

    @property
    def time(self) -> float:
        return seconds(self.series.last_observed_time or self.last_timestamp or self.event_time)


DEPLOYMENTS = Query(
    Resource("deployments", "/apis/apps/v1", WireDeployment, _deployment, unplanned), shows_work=True
)
