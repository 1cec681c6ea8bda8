"""Tests a store with no etcd credentials: only the store can tell an apiserver that an object is missing."""

from msgspec import Struct

from kubevitals.kube.client import decode
from kubevitals.kube.connection import Rejection, status_of
from kubevitals.model.observations import Observation, Reply
from kubevitals.model.reasons import Failure, Phase, Problem, Reason
from kubevitals.model.targets import StoreReadTarget
from kubevitals.probes.base import Surroundings, ThroughApiserver

OBJECT_NAME = "kubevitals-store-probe"
_WELL_KNOWN = {
    ("", "configmaps"): "/api/v1",
    ("", "events"): "/api/v1",
    ("coordination.k8s.io", "leases"): "/apis/coordination.k8s.io/v1",
}


class _Version(Struct):
    version: str


class _Group(Struct, rename="camel"):
    preferred_version: _Version


class _Resource(Struct):
    name: str
    namespaced: bool
    verbs: list[str] = []


class _Resources(Struct):
    resources: list[_Resource]


class StoreReadProbe(ThroughApiserver):
    def __init__(self, target: StoreReadTarget, surroundings: Surroundings) -> None:
        super().__init__(target.server, surroundings)
        self._target = target
        self._api = _WELL_KNOWN.get((target.group, target.resource))
        self._resource, self._namespaced = target.resource, True

    async def __call__(self, timeout: float, *, after_failure: bool) -> Observation:
        api = self._api or await self._look_up(timeout)
        scope = f"/namespaces/{self._surroundings.namespace()}" if self._namespaced else ""
        # The apiserver gives up before we do, so that it is the one to say so.
        path = f"{api}{scope}/{self._resource}/{OBJECT_NAME}?timeout={timeout * 2 / 3:.3f}s"
        try:
            response = await self._connection.fetch(path, timeout)
        except Failure as failure:
            if failure.phase is Phase.SENT and await self._answers(timeout / 3):
                return self._failed("the apiserver answers, but this read never ends")
            raise
        status = status_of(response)
        if response.status == 200 or (
            response.status == 404 and status and status.details.name == OBJECT_NAME
        ):
            return Observation(reply=Reply())
        if status and response.status >= 500:
            return self._failed(str(Rejection(response)))
        raise Rejection(response)

    def _failed(self, how: str) -> Observation:
        problem = Problem(Reason.READ_FAILED, f"a read of {self._target.resource} fails ({how})")
        return Observation(problem=problem, reply=Reply())

    async def _answers(self, timeout: float) -> bool:
        try:
            return (await self._connection.fetch("/version", timeout)).status < 500
        except Failure:
            return False

    async def _look_up(self, timeout: float) -> str:
        """The resource's version and scope, from the apiserver's discovery."""
        group, resource = self._target.group, self._target.resource
        api = "/api/v1"
        if group:
            preferred = decode(await self._get(f"/apis/{group}", timeout), _Group).preferred_version
            api = f"/apis/{group}/{preferred.version}"
        served = decode(await self._get(api, timeout), _Resources).resources
        if resource == "*":  # any resource of the group that is stored will do
            resource = self._resource = min(
                (each.name for each in served if "watch" in each.verbs), default="*"
            )
        self._namespaced = any(each.name == resource and each.namespaced for each in served)
        self._api = api
        return api

    async def _get(self, path: str, timeout: float) -> bytes | bytearray:
        response = await self._connection.fetch(path, timeout)
        if response.status != 200:
            raise Rejection(response)
        return response.body
