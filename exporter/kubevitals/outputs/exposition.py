"""Snapshots as Prometheus text or OpenMetrics."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from prometheus_client import ProcessCollector

from kubevitals.core import metrics
from kubevitals.core.metrics import Metric, Sample
from kubevitals.core.states import State
from kubevitals.core.verdicts import NodeReport, Snapshot, Verdict

TEXT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_PROCESS = ProcessCollector(registry=None)


def process_samples() -> Iterator[Sample]:
    for family in _PROCESS.collect():
        for sample in family.samples:
            yield Metric(
                sample.name, "counter" if family.type == "counter" else "gauge", (), family.documentation
            )(sample.value)


def samples_of(snapshot: Snapshot) -> Iterator[Sample]:
    for verdict in snapshot.components:
        yield from (*_component(verdict), *_replicas(verdict), *verdict.samples)
    for skipped in snapshot.not_checked:
        yield metrics.CHECK_SKIPPED(1, skipped.name, skipped.reason)
    for risk in snapshot.risks:
        yield metrics.RISK(1, risk.kind, risk.subject)
        if risk.deadline is not None:
            yield metrics.RISK_DEADLINE(risk.deadline, risk.kind, risk.subject)
    yield from (*snapshot.samples, *(snapshot.nodes.samples if snapshot.nodes else ()))


def _component(verdict: Verdict) -> Iterator[Sample]:
    name = verdict.name
    for state in State:
        yield metrics.COMPONENT_STATE(verdict.state is state, name, verdict.kind, state)
        yield metrics.COMPONENT_REPLICAS(sum(each.state is state for each in verdict.replicas), name, state)
    if verdict.since is not None:
        yield metrics.COMPONENT_SINCE(round(verdict.since), name)
    if verdict.state is not State.HEALTHY:
        yield metrics.COMPONENT_REASON(1, name, verdict.reason)
        yield metrics.COMPONENT_ADVICE(1, name, verdict.advice)
    if verdict.caused_by:
        yield metrics.COMPONENT_CAUSE(1, name, verdict.caused_by)


def _replicas(verdict: Verdict) -> Iterator[Sample]:
    for replica in verdict.replicas:
        for state in State:
            yield metrics.REPLICA_STATE(replica.state is state, verdict.name, replica.name, state)
        for check, ok in replica.checks:
            yield metrics.CHECK_OK(ok, verdict.name, replica.name, check)
        if replica.certificate_expiry:
            yield metrics.CERTIFICATE_EXPIRY(replica.certificate_expiry, verdict.name, replica.name)


def write(samples: Iterable[Sample], nodes: NodeReport | None = None, *, as_openmetrics: bool) -> bytes:
    lines: dict[Metric, list[bytes]] = defaultdict(list)
    for sample in samples:
        lines[sample.metric].append(sample.text().encode())
    parts = []
    for metric, series in (*lines.items(), *(nodes.per_node if nodes else ())):
        if series:
            # OpenMetrics names a counter's family without its suffix.
            name = metric.name.removesuffix("_total") if as_openmetrics else metric.name
            parts += [
                f"# HELP {name} {metric.help}\n# TYPE {name} {metric.type}\n".encode(),
                b"".join(series),
            ]
    return b"".join([*parts, b"# EOF\n"] if as_openmetrics else parts)
