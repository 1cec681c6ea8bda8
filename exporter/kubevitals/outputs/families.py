"""Samples as text, laid out by prometheus-client."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import accumulate, chain
from typing import Any, cast

import prometheus_client
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.openmetrics import exposition as open_metrics
from prometheus_client.utils import floatToGoString

from kubevitals.model.metrics import Histogram, Metric, Sample

OPENMETRICS_END = b"# EOF\n"
_FAMILIES: dict[str, Any] = {
    "gauge": GaugeMetricFamily,
    "counter": CounterMetricFamily,
    "histogram": HistogramMetricFamily,
}
_SERIES_AND_VALUE = re.compile(rb"^([^#].*) \S+$", re.MULTILINE)


def render(samples: Iterable[Sample], *, as_openmetrics: bool) -> bytes:
    """Without OpenMetrics' closing line, so that parts can be joined."""
    if as_openmetrics:
        return bytes(open_metrics.generate_latest(_Families(samples))).removesuffix(OPENMETRICS_END)  # type: ignore[no-untyped-call]
    return prometheus_client.generate_latest(_Families(samples))


class Form:
    """Lays series out again only when they come or go. Otherwise it fills in their new values."""

    def __init__(self, *, as_openmetrics: bool) -> None:
        self._as_openmetrics = as_openmetrics
        self._series: list[tuple[str, tuple[str, ...]]] = []
        self._blanks = b""

    def fill(self, samples: Iterable[Sample]) -> bytes:
        ordered = list(chain.from_iterable(_by_name(samples)))
        series = [(sample.metric.name, sample.labels) for sample in ordered]
        if series != self._series:
            text = render(ordered, as_openmetrics=self._as_openmetrics).replace(b"%", b"%%")
            self._series, self._blanks = series, _SERIES_AND_VALUE.sub(rb"\1 %a", text)
        return self._blanks % tuple(map(float, chain.from_iterable(map(_values, ordered))))


def _values(sample: Sample) -> tuple[float, ...]:
    """In the order of its lines. A histogram has its buckets, its count and its sum."""
    value = sample.value
    if isinstance(value, Histogram):
        return (*accumulate(value.counts), sum(value.counts), value.total)
    return (value,)


def _by_name(samples: Iterable[Sample]) -> Iterable[list[Sample]]:
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.metric.name, []).append(sample)
    return groups.values()


class _Families:
    """A collector of samples that are already known, so that series vanish with their target."""

    def __init__(self, samples: Iterable[Sample]) -> None:
        self._groups = _by_name(samples)

    def collect(self) -> Iterator[Family]:
        return (_family(samples[0].metric, samples) for samples in self._groups)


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
