"""The JSON of `/api/status` and `check -o json`."""

from msgspec.structs import asdict

from kubevitals.model.states import State
from kubevitals.model.text import timestamp
from kubevitals.model.verdicts import Change, NodeReport, ReplicaVerdict, Snapshot, Verdict


def status_document(snapshot: Snapshot) -> dict[str, object]:
    return {
        "state": snapshot.state,
        "time": timestamp(snapshot.time),
        "components": [_component(verdict) for verdict in snapshot.components],
        **({"nodes": _nodes(snapshot.nodes)} if snapshot.nodes else {}),
        "notes": snapshot.notes,
        "changes": [_change(change) for change in reversed(snapshot.changes)],
    }


def _known(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _component(verdict: Verdict) -> dict[str, object]:
    return _known(
        name=verdict.name,
        kind=verdict.kind,
        state=verdict.state,
        reason=verdict.reason,
        message=verdict.message,
        impact=verdict.impact or None if verdict.state is State.UNHEALTHY else None,
        advice=verdict.advice or None,
        leader=verdict.leader.name if verdict.leader else None,
        **verdict.details,
        replicas=[_replica(replica) for replica in verdict.replicas],
    )


def _replica(replica: ReplicaVerdict) -> dict[str, object]:
    return _known(
        name=replica.name,
        state=replica.state,
        reason=replica.reason,
        evidence=replica.evidence,
        message=replica.message,
        checks=dict(replica.checks) or None,
        certificate_expiry=timestamp(replica.certificate_expiry) if replica.certificate_expiry else None,
    )


def _nodes(report: NodeReport) -> dict[str, object]:
    counts = {"total": report.total, "ready": report.ready, "troubled_count": report.troubled_count}
    troubled = [{**asdict(row), "message": row.message} for row in report.troubled]
    return {"message": report.message, **(counts if report.is_fresh else {}), "troubled": troubled}


def _change(change: Change) -> dict[str, object]:
    return _known(
        time=timestamp(change.time),
        component=change.component,
        previous=change.previous,
        state=change.state,
        reason=change.reason,
        message=change.message,
    )
