"""Snapshots as Prometheus text or OpenMetrics."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar, cast

from kubevitals.model import metrics
from kubevitals.model.metrics import Metric, Sample
from kubevitals.model.states import State
from kubevitals.model.verdicts import NodeReport, NodeRow, Snapshot, Verdict
from kubevitals.outputs.blocks import Block
from kubevitals.outputs.families import OPENMETRICS_END, Form, render

T = TypeVar("T")
TEXT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
OPENMETRICS_TYPE = "application/openmetrics-text; version=1.0.0; charset=utf-8"
_END = Block(OPENMETRICS_END)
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


@cache
def _heading(metric: Metric, as_openmetrics: bool) -> Block:
    lines = render([metric(0, "")], as_openmetrics=as_openmetrics).splitlines(keepends=True)
    return Block(b"".join(lines[:-1]))


def _node_lines(rows: tuple[NodeRow, ...]) -> dict[str, Block]:
    """By field. Written by hand, being many times quicker; the lines are the same in both formats."""
    labels = [f'{{node="{_escaped(row.name)}"}} ' for row in rows]
    blocks = {}
    for metric, field in _PER_NODE.items():
        lines = [
            f"{metric.name}{label}{int(getattr(row, field))}\n"
            for label, row in zip(labels, rows, strict=True)
        ]
        blocks[field] = Block("".join(lines).encode())
    return blocks


def _escaped(label: str) -> str:
    return label.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


class Exposition:
    """Keeps rendered text, so that a scrape mostly copies bytes."""

    def __init__(self) -> None:
        self._rendered: dict[object, tuple[object, Any]] = {}
        self._forms = {each: Form(as_openmetrics=each) for each in (True, False)}

    def blocks(self, snapshot: Snapshot, own: tuple[Sample, ...], *, as_openmetrics: bool) -> list[Block]:
        verdicts, form = snapshot.components, self._forms[as_openmetrics]
        standing = [(each.name, each.kind, each.state, each.reason, each.replicas) for each in verdicts]
        states = chain.from_iterable(map(_states, verdicts))
        blocks = [
            self._kept(
                ("readings", as_openmetrics),
                snapshot.made_at,
                lambda: Block(form.fill(_readings(snapshot, own))),
            ),
            self._kept(
                ("states", as_openmetrics),
                standing,
                lambda: Block(render(states, as_openmetrics=as_openmetrics)),
            ),
        ]
        if snapshot.nodes and snapshot.nodes.total:
            blocks += self._node_blocks(snapshot.nodes, as_openmetrics)
        return [*blocks, _END] if as_openmetrics else blocks

    def _node_blocks(self, nodes: NodeReport, as_openmetrics: bool) -> Iterator[Block]:
        shards = [
            self._kept(number, rows, partial(_node_lines, rows)) for number, rows in enumerate(nodes.shards)
        ]
        for metric, field in _PER_NODE.items():
            if nodes.is_fresh or metric is not metrics.NODE_READY:
                yield _heading(metric, as_openmetrics)
                yield from (shard[field] for shard in shards)

    def _kept(self, key: object, source: object, make: Callable[[], T]) -> T:
        kept = self._rendered.get(key)
        if kept is None or (kept[0] is not source and kept[0] != source):
            kept = self._rendered[key] = source, make()
        return cast(T, kept[1])
