"""Polls the kubelet, and says how it is."""

import time

from msgspec.structs import replace

from kubevitals.config.agent import AgentSettings
from kubevitals.model import metrics
from kubevitals.model.observations import HealthReply, Observation
from kubevitals.model.reasons import Failure, Problem, Reason
from kubevitals.model.states import KUBELET, Evidence, Kind, State
from kubevitals.model.targets import Tls
from kubevitals.model.text import clean
from kubevitals.model.verdicts import ReplicaVerdict, Verdict
from kubevitals.net.http import Channel, Request
from kubevitals.net.tls import tls_source
from kubevitals.probes.base import CONNECTION_LIFETIME
from kubevitals.probes.health import read_health
from kubevitals.watchdog.bookkeeping import is_kubelets_fault
from kubevitals.watchdog.records import Streak

_IMPACT = "The node's pods cannot be started, stopped or probed, and it will turn NotReady."


class KubeletPoller:
    def __init__(self, settings: AgentSettings) -> None:
        self.settings = settings
        self.last = Observation()
        self._channel = Channel(settings.kubelet_url)
        self._tls = tls_source(settings.kubelet_tls.resolve() if settings.kubelet_tls else Tls())
        self._opened_at = time.monotonic()

    async def poll(self) -> Problem | None:
        try:
            self.last = await self._ask()
        except Failure as failure:
            self.last = Observation(problem=failure.problem)
        if self.last.problem or time.monotonic() - self._opened_at > CONNECTION_LIFETIME:
            await self.close()
        return self.last.problem

    async def _ask(self) -> Observation:
        url = self.settings.kubelet_url
        context = self._tls.context() if url.lower().startswith("https") else None
        request = Request(url=url, context=context, server_name=self._tls.tls.server_name)
        response = await self._channel.fetch(request, self.settings.timeout)
        seen = read_health(replace(response, certificate=None))  # reading it would load a large library
        said = response.text.strip()
        if not seen.problem and (
            response.status != 200 or (said != "ok" and not said.endswith("check passed"))
        ):
            detail = clean(f"it answers {response.status} {said[:80]!r}, not 200 'ok'")
            return replace(seen, problem=Problem(Reason.BAD_REPLY, detail))
        return seen

    async def close(self) -> None:
        self._opened_at = time.monotonic()
        await self._channel.close()


def judge_kubelet(
    node: str, streak: Streak, last: Observation, *, has_worked: bool, is_young: bool
) -> Verdict:
    problem = streak.problem
    is_broken = is_kubelets_fault(problem) or bool(problem and problem.reason is Reason.CERTIFICATE_EXPIRED)
    # As everywhere, one failure is confirmed by a second before the state changes.
    if streak.polled and (problem is None or (has_worked and streak.failures < 2)):
        state, problem = State.HEALTHY, Problem(Reason.OK, "it answers")
    elif problem is None or (not has_worked and (is_young or streak.failures < 2)):
        state, problem = State.STARTING, problem or Problem(Reason.PENDING, "waiting for its first answer")
    else:
        state = State.UNHEALTHY if is_broken else State.UNKNOWN
    checks = last.reply.checks if isinstance(last.reply, HealthReply) else ()
    can_count = streak.polled and (is_broken or streak.problem is None)
    return Verdict(
        name=KUBELET,
        kind=Kind.NODE,
        state=state,
        reason=problem.reason,
        message=problem.detail,
        impact=_IMPACT,
        replicas=(ReplicaVerdict(node, state, problem.reason, Evidence.PROBE, problem.detail, checks),),
        samples=(metrics.KUBELET_FAILURES(streak.failures, node),) if can_count else (),
    )
