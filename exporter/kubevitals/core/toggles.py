"""What counts as a node's return to Ready. The exporter and the agent count alike."""

from msgspec import Struct

from kubevitals.core.objects import Node

# A new Node is not Ready from its creation. One that turned so later than this was Ready before.
_FIRST_STATUS_SECONDS = 30


class Readiness(Struct, frozen=True, gc=False):
    uid: str
    status: str
    since: float
    has_been_ready: bool


def advance(before: Readiness | None, node: Node, *, after_gap: bool) -> tuple[Readiness, bool]:
    """The node's readiness now, and whether it has returned to Ready since `before`."""
    if before is None or before.uid != node.uid:
        fell = node.since - node.created > _FIRST_STATUS_SECONDS and node.reason != "NodeStatusNeverUpdated"
        return Readiness(node.uid, node.status, node.since, node.ready or fell), False
    # The same status with another time means that it went and came back between two events.
    went_and_came = after_gap and node.status == before.status and 0 < before.since != node.since
    returned = node.ready and before.status != "True"
    toggled = before.has_been_ready and (returned or went_and_came)
    return Readiness(node.uid, node.status, node.since, before.has_been_ready or node.ready), toggled


def moment_of(node: Node, now: float, cluster_time: float, *, after_gap: bool) -> float:
    """When its status changed, on the clock of `now`. Its own stamp serves only if that was not seen."""
    return now - max(cluster_time - node.since, 0) if after_gap and node.since else now
