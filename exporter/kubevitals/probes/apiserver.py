"""Asks one apiserver whether it is ready."""

import asyncio

from msgspec.structs import replace

from kubevitals.model.observations import HealthReply, Observation
from kubevitals.model.reasons import Failure, Problem, Reason
from kubevitals.model.targets import ApiserverTarget
from kubevitals.probes.base import Surroundings, ThroughApiserver
from kubevitals.probes.health import read_health

READYZ = "/readyz?verbose"
_STORES = ("etcd", *(f"etcd-override-{number}" for number in range(8)))
_SPELLINGS = (
    name
    for store in _STORES
    for name in (store, store.replace("etcd", "etcd-readiness"), f"{store}-readiness")
)
_READYZ_WITHOUT_STORES = READYZ + "".join(f"&exclude={name}" for name in dict.fromkeys(_SPELLINGS))


class ApiserverProbe(ThroughApiserver):
    def __init__(self, target: ApiserverTarget, surroundings: Surroundings) -> None:
        super().__init__(target.server, surroundings)

    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        if not after_failure:
            return await self._ask(READYZ, timeout)
        # Each etcd check waits 2 s for a dead store, so a sound apiserver can miss our deadline.
        whole, rest = await asyncio.gather(
            self._ask(READYZ, timeout), self._ask(_READYZ_WITHOUT_STORES, timeout)
        )
        if whole.reply or not isinstance(rest.reply, HealthReply) or not rest.reply.checks:
            return whole
        problem = rest.problem or Problem(Reason.STORE_DOWN, f"its etcd checks take more than {timeout:g} s")
        return replace(rest, problem=problem)

    async def _ask(self, path: str, timeout: float) -> Observation:
        try:
            response = await self._connection.fetch(path, timeout)
            if response.status == 401 and not self._connection.anonymous:
                # Checking a token can itself need etcd, and most apiservers answer strangers here.
                without = await self._connection.fetch(path, timeout, with_token=False)
                response = response if without.status in (401, 403) else without
            return read_health(response)
        except Failure as failure:
            return Observation(problem=failure.problem)
