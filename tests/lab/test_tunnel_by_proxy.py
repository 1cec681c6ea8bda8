"""A current apiserver, an egress selector, an HTTP CONNECT proxy and real kubelets."""

import re

import pytest

from lab import objects
from lab.cluster import minimal
from lab.exporter import check
from lab.kubelet import Kubelet
from lab.waiting import holds_for, wait_for

SHAPE = minimal(version="1.34", apiservers=["cp1", "cp2"], tunnel="proxy")
OURS = {"app.kubernetes.io/name": "kubevitals"}
NO_GRACE = {"tunnel": {"startup_grace": "0s"}}


@pytest.fixture(scope="module")
def kubelets(shared_cluster):
    started = {name: Kubelet(shared_cluster, name) for name in ("w1", "w2")}
    for name, kubelet in started.items():
        kubelet.wait_until_ready()
        objects.create_pod(shared_cluster.api, f"agent-{name}", name, None, OURS, namespace="default")
    return started


@pytest.fixture(autouse=True)
def mended(cluster, kubelets):
    for kubelet in kubelets.values():
        kubelet.wait_until_ready()


def proven(count):
    return lambda status: status["tunnel"]["proven_nodes"] == count and "pending" not in repr(status)


@pytest.mark.parametrize(("canary", "nodes"), [("auto", 2), ("pod", 2), ("node", 4)])
def test_requests_cross_a_working_tunnel(serve, canary, nodes):
    exporter = serve(config={"tunnel": {"canary": canary}})

    status = exporter.expect({"tunnel": "healthy"}, proven(nodes))

    assert f"{nodes} of 4 Ready nodes reached" in status["tunnel"]["message"]
    assert exporter.values("tunnel_info", type="other") == [1]
    assert exporter.values("tunnel_synced") == [1, 1]
    assert len(exporter.values("tunnel_sync_age_seconds", sync="traffic")) == 2
    assert exporter.values("tunnel_round_trip_seconds_count")[0] >= nodes


def hung_log_requests(cluster):
    text = cluster.api.request("GET", f"{cluster.url('cp1')}/metrics").text
    return sum(
        map(int, re.findall(r'^apiserver_longrunning_requests\{.*subresource="log".*\} (\d+)', text, re.M))
    )


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_broken_tunnel_is_unhealthy_while_readyz_says_ok_and_then_recovers(cluster, serve, fault, tmp_path):
    exporter = serve()
    exporter.expect({"tunnel": "healthy"}, proven(2))

    getattr(cluster.proxy.process, fault)()

    status = exporter.expect({"tunnel": "unhealthy", "kube-apiserver": "healthy"})
    assert status["tunnel"]["reason"] == "no_traffic"
    assert cluster.readyz("cp1").status_code == 200
    (tmp_path / "config").write_text("tunnel: {startup_grace: 0s}")
    once = check(f"--kubeconfig={cluster.kubeconfig}", f"--config.file={tmp_path}/config")
    assert (once.states["tunnel"], once.exit_status) == ("unhealthy", 2), once
    # One from each of the two ways in which we reach this apiserver.
    wait_for(lambda: hung_log_requests(cluster) <= 2)
    assert exporter.get("/-/healthy").status_code == 200

    cluster.proxy.process.mend()
    exporter.expect({"tunnel": "healthy"}, proven(2))


def test_one_node_or_one_apiserver_cut_off_is_degraded_and_named(cluster, serve):
    exporter = serve()
    exporter.expect({"tunnel": "healthy"}, proven(2))

    cluster.proxy.host.block(cluster.host("w2"))
    status = exporter.expect({"tunnel": "degraded"})
    cluster.proxy.host.unblock(cluster.host("w2"))
    assert status["tunnel"]["cut_off_nodes"] == ["w2"]
    assert "cut off: w2" in status["tunnel"]["message"]
    exporter.expect({"tunnel": "healthy"}, proven(2))

    cluster.proxy.host.block(cluster.host("cp2"))
    status = exporter.expect({"tunnel": "degraded"}, lambda now: now.replicas("tunnel")["cp2"] == "unhealthy")
    cluster.proxy.host.unblock(cluster.host("cp2"))
    assert "from the apiserver cp2, no kubelet has answered" in status["tunnel"]["message"]
    exporter.expect({"tunnel": "healthy"})


def test_tunnel_that_never_carried_a_request_is_starting_until_its_grace_ends(cluster, serve):
    cluster.proxy.process.kill()

    patient, impatient = serve(), serve(config=NO_GRACE)

    impatient.expect({"tunnel": "unhealthy"})
    patient.expect({"tunnel": "starting"}, lambda status: status["tunnel"]["reason"] == "no_traffic")
    assert patient.values("tunnel_synced") == [0, 0]
    assert all(age > 0 for age in patient.values("tunnel_sync_age_seconds", sync="traffic"))
    assert patient.get("/health/tunnel").status_code == 503


def test_dead_kubelet_is_not_a_dead_tunnel(serve, kubelets):
    exporter = serve()
    exporter.expect({"tunnel": "healthy"}, proven(2))

    kubelets["w2"].process.kill()

    exporter.until(proven(1))
    # Longer than a living kubelet goes without renewing its Lease.
    assert holds_for(lambda: exporter.status().states["tunnel"] == "healthy", 14)


def test_with_no_right_to_ask_traffic_is_unproven_and_has_no_age(cluster, serve):
    cluster.grant("lister", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}])

    exporter = serve(kubeconfig=cluster.kubeconfig_for(cluster.ca.issue("lister")))

    status = exporter.expect({"tunnel": "unknown"}, lambda now: "pods/log" in now["tunnel"]["message"])
    assert "traffic is unproven" in status["tunnel"]["message"]
    assert exporter.values("tunnel_sync_age_seconds") == []
