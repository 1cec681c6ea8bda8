"""What a fleet saves in connections must not change a verdict."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from msgspec.structs import replace

from kubevitals.checks.api_endpoint.discovery import AddressTarget
from kubevitals.checks.etcd.model import StoreReadTarget
from kubevitals.checks.tunnel.model import CanaryTarget
from kubevitals.checks.tunnel.probe import CanaryProbe
from kubevitals.core.reasons import Reason
from kubevitals.core.targets import ApiserverTarget, Tls
from kubevitals.kube.auth import StaticLogin
from kubevitals.kube.kubeconfig import Access
from kubevitals.kube.probing import ProbeContext
from lab.fake_apiserver import FakeApiserver, answering
from tests.support.simulation import causes, failure, kubeadm_world
from tests.support.world import ip_of, plan

CP1 = f"https://{ip_of('cp1')}:6443"


@pytest.mark.parametrize(("in_fleet", "probed"), [(False, 4), (True, 3)])
def test_loss_of_the_replica_that_the_kubeconfig_names_is_only_that(in_fleet, probed):
    world = kubeadm_world(server=CP1, in_fleet=in_fleet)
    world.run(10)

    for kind in (ApiserverTarget, AddressTarget, StoreReadTarget):
        for server in (None, CP1):
            world.answer(kind, failure(Reason.REFUSED), server=server)
    snapshot = world.run(10)

    assert [(name, said.split()[0]) for name, said in causes(snapshot).items()] == [
        ("kube-apiserver", "degraded")
    ]
    assert sum(type(target) is ApiserverTarget for target in world.state.plan.targets()) == probed


async def test_canary_visits_take_turns_until_one_fails():
    found, api, at_once, waiting = plan(in_fleet=True), FakeApiserver(), [], set()

    async def kubelet(request):
        waiting.add(request.path)
        await asyncio.sleep(0.05)
        at_once.append(len(waiting))
        waiting.remove(request.path)
        return web.Response(status=status)

    api.instead["/proxy/healthz"] = kubelet
    api.instead |= dict.fromkeys(("/cp1", "/cp2", "/cp3"), answering(404))
    async with Server(api.app) as server:
        access = Access(server=str(server.make_url("")), tls=Tls(), login=StaticLogin(None))
        probe = CanaryProbe(
            CanaryTarget("tunnel", None), ProbeContext(access, lambda: replace(found.facts, plan=found))
        )
        status = 200
        await probe(5, after_failure=False)
        while_working = max(at_once)
        status = 503
        await probe(5, after_failure=False)
        await probe.close()

    assert while_working == 1 < max(at_once)
