"""Dashboards' queries and runbooks' commands, against a lab with something wrong in every corner."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from lab import ROOT, RULES, work
from lab.cluster import minimal
from lab.exporter import Exporter
from lab.monitoring import Prometheus
from lab.waiting import wait_for
from tests.support.agents import WatchedNode
from tests.support.runbooks import run_runbook

SHAPE = minimal(events=["ev1"], schedulers=["cp1", "cp2"])
DASHBOARDS = sorted((ROOT / "dashboards").glob("*.json"))
# The other one needs an apiserver with an SSH tunnel, and runs in test_tunnel_by_ssh.
RUNBOOKS = sorted(path for path in (ROOT / "docs" / "runbooks").glob("*.md") if "SyncStale" not in path.name)


@pytest.fixture(scope="module")
def scene(shared_cluster):
    cluster = shared_cluster
    prometheus = Prometheus(cluster.network, [RULES])
    soon = cluster.ca.issue("soon", group="system:masters", not_after=datetime.now(UTC) + timedelta(days=2))
    flags = (f"--kubeconfig={cluster.kubeconfig_for(soon)}", *cluster.etcd_flags())
    exporter = Exporter(cluster.network, *flags, config={"interval": "1s"})
    exporter.until_healthy()
    node = WatchedNode(cluster, ip=cluster.host("cp1").ip).start(repair="dry-run")
    for each in (exporter, node.agent):
        prometheus.scrape(each.address)
    wait_for(lambda: len(prometheus.query("count_over_time(kubevitals_build_info[1m]) > 1")) == 2)
    node.flap()
    node.healthz.reply = (500, b"failing")
    cluster.schedulers[({"cp1", "cp2"} - {cluster.leader("kube-scheduler")}).pop()].kill()
    work.add_dead_api(cluster)
    work.add_dns(cluster, ["dns1"])
    work.add_webhook(cluster, namespaceSelector={"matchLabels": {"guarded": "yes"}})
    work.add_deployment(cluster, replicas=0)
    # A second exporter, of an apiserver that is dead, has symptoms to show.
    lost = cluster.kubeconfig_for(cluster.admin, "https://127.0.0.1:1")
    prometheus.scrape(
        Exporter(cluster.network, f"--kubeconfig={lost}", config={"startup_grace": "1s"}).address,
        cluster="lost",
    )
    yield prometheus, exporter, node
    node.close()


@pytest.mark.parametrize("path", DASHBOARDS, ids=lambda path: path.stem)
def test_every_panels_query_has_data(scene, path):
    prometheus, board = scene[0], json.loads(path.read_text())

    assert [each["name"] for each in board["templating"]["list"]] == ["datasource", "cluster"]
    for panel in board["panels"]:
        assert panel["description"]
        for target in panel["targets"]:
            query = target["expr"].replace("$cluster", ".*").replace("$__rate_interval", "5m")
            wait_for(
                lambda query=query: any(each["value"][1] != "NaN" for each in prometheus.query(query)),
                query,
                40,
            )


@pytest.mark.parametrize("path", RUNBOOKS, ids=lambda path: path.stem)
def test_runbooks_commands_run(shared_cluster, scene, path):
    cluster, (_, exporter, node) = shared_cluster, scene
    variables = {
        "KUBEVITALS": exporter.url,
        "AGENT": node.agent.url,
        "NODE": "cp1",
        "COMPONENT": "kube-scheduler",
        "CONFIGURATION": "validatingwebhookconfiguration/guard",
        "API": "v1beta1.metrics.k8s.io",
        "ETCDCTL_ENDPOINTS": cluster.etcd.urls[0],
        "ETCDCTL_CACERT": cluster.etcd_ca.cert,
        "ETCDCTL_CERT": cluster.etcd_client.cert,
        "ETCDCTL_KEY": cluster.etcd_client.key,
    }

    assert run_runbook(path.stem, cluster.kubeconfig, **variables)
