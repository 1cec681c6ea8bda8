"""Snapshots as Prometheus text or OpenMetrics."""

from collections.abc import Iterable, Iterator
from itertools import accumulate

import prometheus_client
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.openmetrics import exposition as open_metrics
from prometheus_client.utils import floatToGoString

from kubevitals.model import metrics
from kubevitals.model.metrics import Histogram, Metric, Sample
from kubevitals.model.states import State
from kubevitals.model.verdicts import Snapshot, Verdict
from kubevitals.outputs.blocks import Block

TEXT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_END = b"# EOF\n"


def verdict_samples(verdict: Verdict) -> Iterator[Sample]:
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
    yield from verdict.samples


class _Families:
    """A collector of samples that are already known, so that series vanish with their target."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._by_metric: dict[Metric, list[Sample]] = {}
        for sample in samples:
            self._by_metric.setdefault(sample.metric, []).append(sample)

    def collect(self) -> Iterator[Family]:
        return (_family(metric, samples) for metric, samples in self._by_metric.items())


def _family(metric: Metric, samples: list[Sample]) -> Family:
    histograms = HistogramMetricFamily(metric.name, metric.help, labels=metric.labels)
    kind = CounterMetricFamily if metric.type == "counter" else GaugeMetricFamily
    numbers = kind(metric.name, metric.help, labels=metric.labels)
    for sample in samples:
        if isinstance(value := sample.value, Histogram):
            bounds = [*map(floatToGoString, value.bounds), "+Inf"]
            histograms.add_metric(
                sample.labels, list(zip(bounds, accumulate(value.counts), strict=True)), value.total
            )
        else:
            numbers.add_metric(sample.labels, value)
    return histograms if metric.type == "histogram" else numbers


def render(samples: Iterable[Sample], *, as_openmetrics: bool) -> bytes:
    """Without OpenMetrics' closing line, so that parts can be joined."""
    if as_openmetrics:
        return bytes(open_metrics.generate_latest(_Families(samples))).removesuffix(_END)  # type: ignore[no-untyped-call]
    return prometheus_client.generate_latest(_Families(samples))


class Exposition:
    """Keeps rendered text, so that a scrape mostly copies bytes."""

    def __init__(self) -> None:
        self._rendered: dict[tuple[str, bool], tuple[object, Block]] = {}

    def blocks(self, snapshot: Snapshot, own: tuple[Sample, ...], *, as_openmetrics: bool) -> list[Block]:
        samples = (
            *own,
            *snapshot.samples,
            *(each for v in snapshot.components for each in verdict_samples(v)),
        )
        blocks = [self._block("all", snapshot, samples, as_openmetrics)]
        return [*blocks, Block(_END)] if as_openmetrics else blocks

    def _block(self, part: str, source: object, samples: Iterable[Sample], as_openmetrics: bool) -> Block:
        kept = self._rendered.get((part, as_openmetrics))
        if kept is None or kept[0] is not source:
            kept = source, Block(render(samples, as_openmetrics=as_openmetrics))
            self._rendered[part, as_openmetrics] = kept
        return kept[1]
