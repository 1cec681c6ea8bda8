"""A 1.21 apiserver's SSH tunneler and real sshds. The kubelets behind them are stand-ins."""

import pytest

from lab import objects
from lab.cluster import minimal
from tests.support.runbooks import run_runbook

SHAPE = minimal(version="1.21", tunnel="ssh", etcd_bundle="etcd-3.4")


@pytest.fixture(scope="module")
def sshds(shared_cluster):
    shared_cluster.heartbeats.add_node(shared_cluster.host("w1"), "worker")
    return {name: shared_cluster.ssh.start_sshd(shared_cluster.host(name)) for name in ("cp1", "w1")}


def own_check(cluster):
    return cluster.api.request("GET", "/healthz/SSH%20Tunnel%20Check").text


@pytest.mark.long
def test_never_synced_then_healthy(cluster, sshds, serve):
    for sshd in sshds.values():
        sshd.kill()
    patient, impatient = serve(), serve(config={"tunnel": {"startup_grace": "0s"}})

    impatient.expect({"tunnel": "unhealthy"})
    assert patient.status().states["tunnel"] == "starting"
    assert own_check(cluster) == "ok"

    for sshd in sshds.values():
        sshd.mend()
    for exporter in (patient, impatient):
        exporter.expect({"tunnel": "healthy"}, lambda status: status["tunnel"]["proven_nodes"] == 2)
    assert patient.values("tunnel_info", type="ssh") == [1]
    assert patient.values("check_ok", check="SSH Tunnel Check") == [1]


@pytest.mark.parametrize("fault", ["freeze", pytest.param("kill", marks=pytest.mark.long)])
def test_broken_tunnel_is_unhealthy_while_its_own_check_says_ok_and_then_recovers(
    cluster, sshds, serve, fault
):
    exporter = serve()
    exporter.expect({"tunnel": "healthy"})

    for sshd in sshds.values():
        getattr(sshd, fault)()

    exporter.expect({"tunnel": "unhealthy", "kube-apiserver": "healthy"})
    assert own_check(cluster) == "ok"
    for sshd in sshds.values():
        sshd.mend()
    exporter.expect({"tunnel": "healthy"}, lambda status: status["tunnel"]["proven_nodes"] == 2)


def test_node_that_no_tunnel_reaches_is_named(cluster, sshds, serve):
    exporter = serve()
    exporter.expect({"tunnel": "healthy"})

    cluster.host("cp1").block(cluster.host("w1"))

    assert exporter.expect({"tunnel": "degraded"})["tunnel"]["cut_off_nodes"] == ["w1"]
    assert objects.is_ready(cluster.api.get(f"{objects.NODES}/w1"))
    cluster.host("cp1").unblock(cluster.host("w1"))
    exporter.expect({"tunnel": "healthy"})


def test_runbook_for_a_stale_sync_asks_the_tunnelers_own_check(cluster):
    assert run_runbook("KubeVitalsTunnelSyncStale", cluster.kubeconfig) == "ok"
