"""Snapshots as Prometheus text or OpenMetrics."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any, cast

import prometheus_client
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.openmetrics import exposition as open_metrics
from prometheus_client.utils import floatToGoString

from kubevitals.model import metrics
from kubevitals.model.metrics import Histogram, Metric, Sample
from kubevitals.model.states import State
from kubevitals.model.verdicts import NodeReport, NodeRow, Snapshot, Verdict
from kubevitals.outputs.blocks import Block

TEXT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_END = Block(b"# EOF\n")
_FAMILIES: dict[str, Any] = {
    "gauge": GaugeMetricFamily,
    "counter": CounterMetricFamily,
    "histogram": HistogramMetricFamily,
}
_PER_NODE = {
    metrics.NODE_READY: "ready",
    metrics.NODE_RECENT_TOGGLES: "recent_toggles",
    metrics.NODE_TOGGLES: "toggles",
}


def _readings(snapshot: Snapshot, own: tuple[Sample, ...]) -> Iterator[Sample]:
    """The samples that change from one snapshot to the next."""
    yield from (*own, *snapshot.samples, *(snapshot.nodes.samples if snapshot.nodes else ()))
    for verdict in snapshot.components:
        yield from verdict.samples


def _states(verdict: Verdict) -> Iterator[Sample]:
    name = verdict.name
    for state in State:
        yield metrics.COMPONENT_STATE(verdict.state is state, name, verdict.kind, state)
        yield metrics.COMPONENT_REPLICAS(sum(each.state is state for each in verdict.replicas), name, state)
    if verdict.state is not State.HEALTHY:
        yield metrics.COMPONENT_REASON(1, name, verdict.reason)
    for replica in verdict.replicas:
        for state in State:
            yield metrics.REPLICA_STATE(replica.state is state, name, replica.name, state)
        for check, ok in replica.checks:
            yield metrics.CHECK_OK(ok, name, replica.name, check)
        if replica.certificate_expiry:
            yield metrics.CERTIFICATE_EXPIRY(replica.certificate_expiry, name, replica.name)


class _Families:
    """A collector of samples that are already known, so that series vanish with their target."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._by_metric: dict[Metric, list[Sample]] = {}
        for sample in samples:
            self._by_metric.setdefault(sample.metric, []).append(sample)

    def collect(self) -> Iterator[Family]:
        return (_family(metric, samples) for metric, samples in self._by_metric.items())


def _family(metric: Metric, samples: list[Sample]) -> Family:
    family = _FAMILIES[metric.type](metric.name, metric.help, labels=metric.labels)
    for sample in samples:
        if isinstance(value := sample.value, Histogram):
            buckets = list(zip(_bucket_names(value.bounds), accumulate(value.counts), strict=True))
            family.add_metric(sample.labels, buckets, value.total)
        else:
            family.add_metric(sample.labels, value)
    return cast(Family, family)


@cache
def _bucket_names(bounds: tuple[float, ...]) -> list[str]:
    return [*map(floatToGoString, bounds), "+Inf"]


def render(samples: Iterable[Sample], *, as_openmetrics: bool) -> bytes:
    """Without OpenMetrics' closing line, so that parts can be joined."""
    if as_openmetrics:
        return bytes(open_metrics.generate_latest(_Families(samples))).removesuffix(_END.text)  # type: ignore[no-untyped-call]
    return prometheus_client.generate_latest(_Families(samples))


@cache
def _heading(metric: Metric, as_openmetrics: bool) -> Block:
    lines = render([metric(0, "")], as_openmetrics=as_openmetrics).splitlines(keepends=True)
    return Block(b"".join(lines[:-1]))


def _node_lines(metric: Metric, field: str, rows: tuple[NodeRow, ...]) -> bytes:
    """By hand, being many times quicker. The lines are the same in both formats."""
    value = attrgetter(field)
    return "".join(f'{metric.name}{{node="{_escaped(row.name)}"}} {value(row):d}\n' for row in rows).encode()


def _escaped(label: str) -> str:
    return label.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


class Exposition:
    """Keeps rendered text, so that a scrape mostly copies bytes."""

    def __init__(self) -> None:
        self._rendered: dict[object, tuple[object, Block]] = {}

    def blocks(self, snapshot: Snapshot, own: tuple[Sample, ...], *, as_openmetrics: bool) -> list[Block]:
        verdicts, text_of = snapshot.components, partial(render, as_openmetrics=as_openmetrics)
        standing = [(each.name, each.kind, each.state, each.reason, each.replicas) for each in verdicts]
        blocks = [
            self._kept(
                ("readings", as_openmetrics), snapshot.made_at, lambda: text_of(_readings(snapshot, own))
            ),
            self._kept(
                ("states", as_openmetrics),
                standing,
                lambda: text_of(chain.from_iterable(map(_states, verdicts))),
            ),
        ]
        if snapshot.nodes and snapshot.nodes.total:
            blocks += self._node_blocks(snapshot.nodes, as_openmetrics)
        return [*blocks, _END] if as_openmetrics else blocks

    def _node_blocks(self, nodes: NodeReport, as_openmetrics: bool) -> Iterator[Block]:
        for metric, field in _PER_NODE.items():
            if nodes.is_fresh or metric is not metrics.NODE_READY:
                yield _heading(metric, as_openmetrics)
                for number, rows in enumerate(nodes.shards):
                    yield self._kept((field, number), rows, partial(_node_lines, metric, field, rows))

    def _kept(self, key: object, source: object, make: Callable[[], bytes]) -> Block:
        kept = self._rendered.get(key)
        if kept is None or (kept[0] is not source and kept[0] != source):
            kept = self._rendered[key] = source, Block(make())
        return kept[1]
