"""Every node's history, fed by each change, so that a flap between two scrapes is not lost."""

import heapq
import zlib

from msgspec import Struct
from msgspec.structs import replace

from kubevitals.model import metrics
from kubevitals.model.facts import Facts
from kubevitals.model.metrics import Histogram
from kubevitals.model.objects import NODES, Node
from kubevitals.model.text import clean
from kubevitals.model.verdicts import NodeReport, NodeRow
from kubevitals.verdicts.toggles import Readiness, advance, moment_of

SHARDS = 32
MOST_TROUBLED = 100


class _Past(Struct, frozen=True, gc=False):
    readiness: Readiness
    had_ip: bool
    down_since: float | None


class NodeHistory:
    """Work is in proportion to what changes, not to the number of nodes."""

    def __init__(self) -> None:
        self._pasts: dict[str, _Past] = {}
        self._rows: list[dict[str, NodeRow]] = [{} for _ in range(SHARDS)]
        self._frozen: dict[int, tuple[NodeRow, ...]] = {}
        self._troubled: dict[str, NodeRow] = {}
        self._recent: list[tuple[float, str, str]] = []  # a heap of toggles: time, name, UID
        self._outages = Histogram(metrics.OUTAGE_BOUNDS)
        self._report: NodeReport | None = None

    def see(self, node: Node, now: float, cluster_time: float, *, after_gap: bool) -> None:
        past = self._pasts.get(node.name)
        if past and past.readiness.uid != node.uid:
            past = None
        row = self._row(node.name) if past else NodeRow(node.name, node.ready)
        readiness, toggled = advance(past.readiness if past else None, node, after_gap=after_gap)
        moment = moment_of(node, now, cluster_time, after_gap=after_gap)
        down_since = past.down_since if past else None
        if toggled:
            heapq.heappush(self._recent, (moment, node.name, node.uid))
            if node.ready and down_since is not None:
                self._outages.observe(max(moment - down_since, 0))
        if node.ready or toggled or down_since is None:
            down_since = None if node.ready else moment
        had_ip = bool(node.internal_ips or (past and past.had_ip))
        self._pasts[node.name] = _Past(readiness, had_ip, down_since)
        self._put(
            NodeRow(
                name=node.name,
                ready=node.ready,
                recent_toggles=row.recent_toggles + toggled,
                toggles=row.toggles + toggled,
                ip_missing=not node.internal_ips and (had_ip or (node.ready and not node.external_ips)),
                reason=(row.reason if toggled or row.toggles else "")
                if node.ready
                else clean(node.reason, 100),
            )
        )

    def forget(self, name: str) -> None:
        self._pasts.pop(name, None)
        self._troubled.pop(name, None)
        self._touch(name).pop(name, None)

    def report(self, facts: Facts, window: float) -> NodeReport:
        while self._recent and self._recent[0][0] <= facts.now - window:
            _, name, uid = heapq.heappop(self._recent)
            if name in self._pasts and self._pasts[name].readiness.uid == uid:
                row = self._row(name)
                self._put(replace(row, recent_toggles=row.recent_toggles - 1))
        report = self._report = self._report or self._sum_up()
        if blind := facts.blind.get(NODES):
            unknown = f"unknown ({blind.detail})"
            return replace(
                report,
                message=unknown,
                is_fresh=False,
                troubled=(),
                troubled_count=0,
                samples=report.samples[:1],
            )
        return report

    def _sum_up(self) -> NodeReport:
        for number, rows in enumerate(self._rows):
            if number not in self._frozen:
                self._frozen[number] = tuple(rows.values())
        troubled = self._troubled.values()
        total, down = len(self._pasts), sum(not row.ready for row in troubled)
        without_ip = [row.name for row in troubled if row.ip_missing]
        counts = {
            "flapping": sum(row.recent_toggles > 1 for row in troubled),
            "without an InternalIP": len(without_ip),
        }
        remarks = [
            f"{total - down} of {total} Ready",
            *(f"{count} {what}" for what, count in counts.items() if count),
        ]
        worst = heapq.nsmallest(
            MOST_TROUBLED, troubled, key=lambda row: (-row.recent_toggles, row.ready, row.name)
        )
        return NodeReport(
            message="; ".join(remarks),
            total=total,
            ready=total - down,
            troubled=tuple(worst),
            troubled_count=len(troubled),
            shards=tuple(self._frozen[number] for number in range(SHARDS)),
            samples=(
                metrics.NODE_OUTAGES(self._outages),
                *(metrics.NODE_IP_MISSING(1, name) for name in without_ip),
            ),
        )

    def _row(self, name: str) -> NodeRow:
        return self._rows[_shard_of(name)][name]

    def _touch(self, name: str) -> dict[str, NodeRow]:
        self._report = None
        self._frozen.pop(_shard_of(name), None)
        return self._rows[_shard_of(name)]

    def _put(self, row: NodeRow) -> None:
        self._touch(row.name)[row.name] = row
        # One return to Ready is any reboot.
        if not row.ready or row.ip_missing or row.recent_toggles > 1:
            self._troubled[row.name] = row
        else:
            self._troubled.pop(row.name, None)


def _shard_of(name: str) -> int:
    return zlib.crc32(name.encode()) % SHARDS
