"""Proves the way from one apiserver to the nodes with real requests."""

import asyncio
import random
import re
import time
from enum import Enum, auto

from kubevitals.kube.client import decode
from kubevitals.kube.connection import ClusterClock, Rejection, status_of
from kubevitals.kube.resources import WireLease, lease_record
from kubevitals.model import metrics
from kubevitals.model.observations import CanaryReply, Observation
from kubevitals.model.plan import Itinerary, Tunnel
from kubevitals.model.reasons import Failure, Phase, Problem, Reason
from kubevitals.model.states import TUNNEL
from kubevitals.model.targets import CanaryTarget
from kubevitals.net.http import Response
from kubevitals.probes.base import Surroundings, ThroughApiserver
from kubevitals.probes.crossings import Crossings

NODE_LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
RETRY_FORBIDDEN_SECONDS = 60
LIVING_LEASE_SECONDS = 12  # kubelets renew every 10 s
# A dead proxy refuses too, in the same words, so the address has to be the kubelet's.
_REFUSED_BY_NODE = re.compile(
    r"rejected: connect failed \(connection refused|dial tcp \S+:10250: connect: connection refused"
    r"|https://([^/ ]+)/.*dial tcp \1: connect: connection refused"
)
# The apiserver answers 400 too, without dialling, as when a node's name does not resolve.
_KUBELET_400 = re.compile(r'^container "[^"]*" in pod "[^"]*" is ')


class Outcome(Enum):
    CROSSED = auto()
    REFUSED = auto()  # by the node
    BLOCKED = auto()
    FORBIDDEN = auto()
    NO_NEWS = auto()  # the apiserver did not try: the pod or node has gone, or it is throttling


def outcome_of(response: Response) -> Outcome:
    """Only a reply that the kubelet wrote counts as crossed."""
    if response.status == 200:
        return Outcome.CROSSED
    status = status_of(response)
    if status is None:  # the kubelet's own text, or a load balancer's
        if response.status == 500 and b"[-]" in response.body:
            return Outcome.CROSSED
        return Outcome.BLOCKED if response.status in (401, 403) or response.status >= 500 else Outcome.NO_NEWS
    # The apiserver wraps a kubelet's answer about a log, and names the subresource when it does.
    relayed = status.details.kind == "pods/log"
    if (response.status == 404 and relayed) or (
        response.status == 400 and _KUBELET_400.search(status.message)
    ):
        return Outcome.CROSSED
    if response.status < 500 and not relayed:
        return Outcome.FORBIDDEN if response.status in (401, 403) else Outcome.NO_NEWS
    return Outcome.REFUSED if _REFUSED_BY_NODE.search(status.message[:2000].lower()) else Outcome.BLOCKED


class CanaryProbe(ThroughApiserver):
    def __init__(self, target: CanaryTarget, surroundings: Surroundings) -> None:
        super().__init__(target.server, surroundings)
        self._crossings = Crossings(random.randrange(2**20))
        self._forbidden: dict[str, tuple[float, str]] = {}  # by method: when, and in what words
        self._itinerary = Itinerary()
        self._nodes: tuple[str, ...] = ()
        self._clock = ClusterClock()

    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        tunnel = self._surroundings.plan().get(TUNNEL)
        itinerary = tunnel.itinerary if isinstance(tunnel, Tunnel) else Itinerary()
        self._itinerary = itinerary
        obstacles = []
        for method in itinerary.methods:
            nodes = tuple(itinerary.pods) if method == "pod" else itinerary.nodes
            if nodes and not self._is_forbidden(method):
                if nodes != self._nodes:  # they also change with the method
                    self._nodes = nodes
                    self._crossings.keep_only(set(nodes))
                chosen = self._crossings.next_round(nodes)
                results = await asyncio.gather(
                    *(self._visit(method, each, timeout) for each in chosen), return_exceptions=True
                )
                if error := next((each for each in results if isinstance(each, BaseException)), None):
                    raise error
                if not self._is_forbidden(method):
                    return self._observation()
            no_pods = (
                f"no kubevitals pod runs on a Ready node in the namespace {self._surroundings.namespace()}"
            )
            obstacles.append(self._forbidden[method][1] if nodes else no_pods)
        return Observation(
            reply=CanaryReply(nothing_to_ask=Problem(Reason.TRAFFIC_UNPROVEN, "; ".join(obstacles)))
        )

    def _is_forbidden(self, method: str) -> bool:
        return (
            method in self._forbidden
            and time.monotonic() - self._forbidden[method][0] < RETRY_FORBIDDEN_SECONDS
        )

    def _observation(self) -> Observation:
        reply = self._crossings.reply()
        failing = reply.doubted + len(reply.cut_off)
        return Observation(
            reply=reply, problem=Problem(Reason.NODES_CUT_OFF, f"{failing} nodes fail") if failing else None
        )

    def _path(self, method: str, node: str) -> str:
        if method == "node":
            return f"/api/v1/nodes/{node}/proxy/healthz"
        pod = self._itinerary.pods[node]
        query = f"container={pod.containers[0].name}&limitBytes=1&tailLines=1"
        return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/log?{query}"

    async def _visit(self, method: str, node: str, timeout: float) -> None:
        # For a suspect the Lease comes first: only a failure after a renewal convicts the tunnel.
        was_suspect = self._crossings.is_suspect(node)
        stamp = await self._lease_stamp(node, timeout) if was_suspect else None
        began = time.monotonic()
        outcome, detail = await self._send(self._path(method, node), timeout)
        if outcome is Outcome.CROSSED:
            self._crossings.crossed(node, time.monotonic())
            self._surroundings.observe(metrics.TUNNEL_ROUND_TRIP, time.monotonic() - began)
        elif outcome is Outcome.FORBIDDEN:
            self._forbidden[method] = time.monotonic(), detail
        elif outcome is Outcome.NO_NEWS:
            self._crossings.not_tried(detail)
        else:
            stamp = stamp if was_suspect else await self._lease_stamp(node, timeout)
            if stamp is None:  # we may not read it: believe Ready, unless the node itself refused
                alive = outcome is Outcome.BLOCKED
            else:
                alive = self._surroundings.one_shot and self._clock.now() - stamp < LIVING_LEASE_SECONDS
            self._crossings.failed(node, detail, stamp, assume_alive=alive)
            if outcome is Outcome.REFUSED and self._itinerary.tunnelled:
                self._crossings.refused_beyond_the_tunnel(node, time.monotonic())

    async def _send(self, path: str, timeout: float) -> tuple[Outcome, str]:
        try:
            # The apiserver ignores ?timeout= here. Our hanging up is what ends the request.
            response = await self._connection.fetch(path, timeout)
        except Failure as failure:
            if failure.phase is Phase.SENT:
                return Outcome.BLOCKED, f"no answer in {timeout:g} s"
            raise
        outcome = outcome_of(response)
        return outcome, "" if outcome is Outcome.CROSSED else str(Rejection(response))

    async def _lease_stamp(self, node: str, timeout: float) -> float | None:
        """Raises Failure if the apiserver or its store is what fails, and not the tunnel."""
        response = await self._connection.fetch(f"{NODE_LEASES}/{node}", timeout)
        if response.status in (403, 404):
            return None
        if response.status != 200:
            raise Rejection(response)
        self._clock.note(response.headers.get("Date"))
        return lease_record(decode(response.body, WireLease)).renewed
