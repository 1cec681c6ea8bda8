"""The work that waits for the controller-manager and for the scheduler. Times are the cluster's."""

from msgspec import Struct, field

from kubevitals.checks.shared.workloads import DEPLOYMENTS, Deployment, WireEvent
from kubevitals.core.check import Memory, ObjectEvent
from kubevitals.core.clock import Clock
from kubevitals.core.objects import Query, Resource, unplanned
from kubevitals.core.reasons import ReasonCode
from kubevitals.core.wire import Condition, Reference, TimedMeta, Wire, find_condition, seconds

PROGRESS = "progress"


class ProgressReason(ReasonCode):
    NOT_PROGRESSING = (
        "not_progressing",
        "It runs, but the work that waits for it is not done.",
        "Read the leader's log, and look for `forbidden`. If it shows no error, restart the leader.",
    )


class _Volume(Wire):
    persistent_volume_claim: Reference | None = None
    ephemeral: Reference | None = None


class _Spec(Wire):
    scheduling_gates: list[Reference] = []
    resource_claims: list[Reference] = []
    volumes: list[_Volume] = []


class _Status(Wire):
    conditions: list[Condition] | None = None


class _Pod(Wire):
    metadata: TimedMeta
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class UnscheduledPod(Struct, frozen=True, gc=False):
    waiting_since: float | None  # None while it waits for a good reason
    unschedulable_at: float = 0  # when the scheduler found that it fits nowhere
    leaving: bool = False


def _unscheduled(wire: _Pod) -> UnscheduledPod:
    meta, spec = wire.metadata, wire.spec
    condition = find_condition(wire.status.conditions, "PodScheduled")
    if meta.deletion_timestamp:
        return UnscheduledPod(None, leaving=True)
    if condition.reason == "Unschedulable":
        return UnscheduledPod(None, seconds(condition.last_transition_time))
    # The scheduler holds these, with no condition, until something else is ready.
    has_claims = spec.resource_claims or any(
        each.persistent_volume_claim or each.ephemeral for each in spec.volumes
    )
    return UnscheduledPod(None if spec.scheduling_gates or has_claims else meta.changed())


def _scheduled_at(wire: WireEvent) -> float | None:
    return wire.time if wire.reporting_component in ("", "default-scheduler") else None


UNSCHEDULED_PODS = Query(
    Resource("pods", "/api/v1", _Pod, _unscheduled, unplanned),
    fields="spec.nodeName=,spec.schedulerName=default-scheduler,status.phase=Pending",
    shows_work=True,
)
SCHEDULED_EVENTS = Query(
    Resource("events", "/api/v1", WireEvent, _scheduled_at, unplanned), fields="reason=Scheduled"
)


class Backlog:
    def __init__(self) -> None:
        self.waiting: dict[str, float] = {}  # since when, by namespace/name
        self.finished_at = 0.0  # the last time that a piece of work was finished

    def note(self, key: str, waiting_since: float | None) -> None:
        if waiting_since is None:
            self.waiting.pop(key, None)
        else:
            self.waiting.setdefault(key, waiting_since)  # a second change does not end the first one's wait


class ProgressMemory(Memory):
    def __init__(self) -> None:
        self.deployments, self.pods = Backlog(), Backlog()
        self.unschedulable_at = 0.0
        self.refused_by_webhook: dict[str, Deployment] = {}

    def on_object(self, event: ObjectEvent, clock: Clock) -> None:
        if event.query == DEPLOYMENTS:
            self._on_deployment(event.key, event.new)
        elif event.query == UNSCHEDULED_PODS:
            self._on_pod(event, clock)
        elif event.query == SCHEDULED_EVENTS and event.new:
            self.pods.finished_at = max(self.pods.finished_at, event.new)

    def _on_deployment(self, key: str, deployment: Deployment | None) -> None:
        self.deployments.note(key, deployment.waiting_since if deployment else None)
        self.refused_by_webhook.pop(key, None)
        if deployment:
            self.deployments.finished_at = max(self.deployments.finished_at, deployment.worked_at)
            if deployment.failed_webhook:
                self.refused_by_webhook[key] = deployment

    def _on_pod(self, event: ObjectEvent, clock: Clock) -> None:
        self.pods.note(event.key, event.new.waiting_since if event.new else None)
        if event.new:
            self.unschedulable_at = max(self.unschedulable_at, event.new.unschedulable_at)
        elif not (event.old.leaving or event.listed):  # it has left the watch because it has a node
            self.pods.finished_at = clock.cluster()
