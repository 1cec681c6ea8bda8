"""Node history in `serve` and `check`, and the agent beside a real kubelet."""

import shutil

import pytest

from lab import objects
from lab.cluster import minimal
from lab.exporter import COMMAND, UNHURRIED, Exporter, check, run
from lab.kubelet import Kubelet
from lab.systemd import MockSystemd
from lab.waiting import wait_for

SHAPE = minimal(controllers=["cp1"])
NO_CANARY = {"tunnel": {"canary": "off"}}


def test_toggles_faster_than_the_scrape_interval_are_all_counted(cluster, serve):
    exporter = serve(config=NO_CANARY)
    exporter.until_healthy()
    objects.create_node(cluster.api, "flapper", "198.18.255.1", ready="False")

    for status in ("True", *("Unknown", "True", "False", "True") * 10):
        objects.set_node_ready(cluster.api, "flapper", status, "PLEG" if status == "False" else "")

    total = 'kubevitals_node_ready_toggles_total{node="flapper"} == 20'
    wait_for(lambda: exporter.prometheus.query(total), total)
    assert exporter.values("node_ready_recent_toggles", node="flapper") == [20]
    assert exporter.values("node_not_ready_duration_seconds_count") == [20]
    # A node's series change at once, and the status with the next snapshot.
    exporter.until(lambda status: [row["reason"] for row in status.document["nodes"]["troubled"]] == ["PLEG"])
    exporter.assert_clean_metrics()

    cluster.api.delete(f"{objects.NODES}/flapper")
    wait_for(lambda: "flapper" not in exporter.get("/metrics").text)


def test_check_lists_troubled_nodes_and_stays_healthy(cluster):
    objects.create_node(cluster.api, "sick", "198.18.255.2", ready="False")

    result = run("check", UNHURRIED, f"--kubeconfig={cluster.kubeconfig}")

    cluster.api.delete(f"{objects.NODES}/sick")
    assert result.returncode == 0
    assert "Nodes: 1 of 2 Ready; sick: not Ready (KubeletNotReady)" in result.stdout


@pytest.fixture(scope="module")
def kubelet(shared_cluster):
    started = Kubelet(shared_cluster, "w1")
    started.wait_until_ready()
    return started


def start_agent(cluster, kubelet, env=None, **settings):
    flags = (f"--kubeconfig={cluster.kubeconfig}", "--node-name=w1")
    config = {"agent": {"state_dir": str(cluster.network.folder / "w1-state"), **settings}}
    return Exporter(
        cluster.network, *flags, config=config, host=kubelet.host, command=(*COMMAND, "agent"), env=env
    )


def test_frozen_kubelet_is_restarted_and_the_node_returns_to_ready(cluster, kubelet):
    was_ready = []

    def restart():
        was_ready.append(kubelet.is_ready())
        kubelet.process.kill()
        kubelet.process.mend()

    systemd = MockSystemd(cluster.network, restart)
    settings = {"repair": "on", "timeout": "2s", "restart_kubelet": {"lasting": "35s"}}
    with start_agent(cluster, kubelet, systemd.env, **settings) as agent:
        agent.until_healthy()
        assert agent.values("repairs_total") == [0] * 16

        kubelet.process.freeze()

        assert agent.until_states({"kubelet": "unhealthy"})["kubelet"]["reason"] == "timeout"
        assert agent.values("kubelet_consecutive_failures", node="w1")[0] >= 2
        wait_for(lambda: agent.values("repairs_total", action="restart_kubelet", outcome="done") == [1])
        agent.until_healthy()
        wait_for(kubelet.is_ready)
        assert (systemd.calls, was_ready) == (["restart kubelet.service"], [False])
        assert agent.values("repair_budget_remaining", action="restart_kubelet") == [2]
    assert check(f"--kubeconfig={cluster.kubeconfig}").states["tunnel"] == "healthy"


def test_mutual_tls_waits_for_its_files_and_works_while_the_apiserver_is_down(cluster, kubelet, tmp_path):
    tls = {
        "ca_file": str(cluster.ca.cert),
        "cert_file": str(tmp_path / "crt"),
        "key_file": str(tmp_path / "key"),
    }
    cluster.apiservers["cp1"].kill()

    with start_agent(
        cluster, kubelet, kubelet_url="https://127.0.0.1:10250/healthz", kubelet_tls=tls
    ) as agent:
        waiting = agent.until(lambda status: status["kubelet"]["reason"] == "tls_error")
        assert waiting.states == {"kubelet": "starting"}
        assert agent.values("kubelet_consecutive_failures") == []

        shutil.copy(cluster.admin.cert, tls["cert_file"])
        shutil.copy(cluster.admin.key, tls["key_file"])

        agent.until_healthy()
        assert agent.values("kubelet_consecutive_failures") == [0]
        assert agent.process.terminate() == 0
