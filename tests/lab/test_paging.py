"""From a killed process to a pager, through the shipped rules and Alertmanager configuration."""

import re

import pytest

from lab import RELEASED, ROOT
from lab.cluster import minimal
from lab.exporter import Exporter
from lab.monitoring import Alertmanager, Prometheus, VictoriaMetrics, Webhook
from lab.waiting import holds_for, wait_for
from tools.alerts import rules

SHAPE = minimal(etcd=["cp1", "cp2", "cp3"], events=["ev1"], schedulers=["cp1"], etcd_bundle="etcd-3.4")
QUICK = {"interval": "1s", "startup_grace": "1s"}
SHORTER = {"EtcdStoreDown": 4, "APIServerDown": 20, "ComponentDown": 40, "ExporterAbsent": 10}
SHORTER |= {"hold_step_seconds": 1, "page_hold_seconds": 300, "scrape_gap_seconds": 2}


class Paging:
    """With an Alertmanager configuration that has no inhibit rules."""

    def __init__(self, cluster, engine):
        network, self.webhook = cluster.network, Webhook()
        routes = (ROOT / "alerts" / "alertmanager.yaml").read_text().partition("inhibit_rules:")[0]
        routes = re.sub(
            r"(group_wait|group_interval): \w+",
            r"\1: 2s",
            routes.replace("http://127.0.0.1:9099", self.webhook.url),
        )
        alertmanager = Alertmanager(network, network.write("alertmanager.yaml", routes))
        self.exporters = [
            Exporter(network, f"--kubeconfig={cluster.kubeconfig}", config=QUICK) for _ in range(2)
        ]
        for exporter in self.exporters:
            exporter.until_healthy()
        file, addresses = (
            network.write("rules.yaml", rules(SHORTER)),
            [each.address for each in self.exporters],
        )
        if engine == "vmalert":
            self.engine = VictoriaMetrics(network, file, alertmanager.address, addresses, cluster="lab")
            processes = self.engine.processes
        else:
            self.engine = Prometheus(network, [file], alertmanager.address)
            processes = [self.engine.process]
            for address in addresses:
                self.engine.scrape(address, cluster="lab")
        self.processes = [*processes, alertmanager.process, *(each.process for each in self.exporters)]
        wait_for(lambda: len(self.engine.query("count_over_time(kubevitals_build_info[1m]) > 3")) == 2)

    def alerts(self):
        return [each for one in self.webhook.received.get("/pager", []) for each in one["alerts"]]

    def pages(self):
        return [
            (each["status"], each["labels"]["alertname"], each["labels"].get("component"))
            for each in self.alerts()
        ]


@pytest.fixture
def paging(cluster, request):
    started = Paging(cluster, getattr(request, "param", "prometheus"))
    yield started
    for process in started.processes:
        process.kill()
    started.webhook.close()


@pytest.mark.parametrize("paging", ["prometheus", "vmalert"], indirect=True)
def test_dead_events_store_pages_once_stays_open_without_apiservers_and_resolves(cluster, paging):
    page = ("KubeVitalsEtcdStoreDown", "etcd-events")

    cluster.events.members["ev1"].kill()
    wait_for(paging.pages)
    text = paging.alerts()[0]["annotations"]
    assert text["summary"] == "The store etcd-events is down in lab."
    assert all(
        part in text["description"]
        for part in ("It holds events.", "read_failed", "Replicas: ev1.", "Next step: Check")
    )

    cluster.apiservers["cp1"].kill()
    for exporter in paging.exporters:
        exporter.process.kill()
        exporter.process.mend()
        exporter.until_states({"kube-apiserver": "unhealthy"})
    assert holds_for(lambda: paging.pages() == [("firing", *page)], SHORTER["APIServerDown"] + 8), (
        paging.pages()
    )

    cluster.mend()
    wait_for(lambda: ("resolved", *page) in paging.pages())
    assert paging.pages() == [("firing", *page), ("resolved", *page)]
    if isinstance(paging.engine, VictoriaMetrics):
        assert {rule["health"] for rule in paging.engine.rules()} == {"ok"}


def test_lost_quorum_pages_for_etcd_alone_and_the_previous_rule_file_still_sees_it(cluster, paging):
    page = ("KubeVitalsEtcdStoreDown", "etcd-main")
    previous = Prometheus(cluster.network, [RELEASED / "chart" / "files" / "kubevitals.rules.yaml"])
    previous.scrape(paging.exporters[0].address)
    paging.processes.append(previous.process)

    for name in ("cp2", "cp3"):
        cluster.etcd.members[name].kill()

    paging.exporters[0].until_states({"kube-scheduler": "unhealthy"})  # it exits when it cannot renew
    assert holds_for(lambda: set(paging.pages()) <= {("firing", *page)}, SHORTER["ComponentDown"] + 5), (
        paging.pages()
    )
    wait_for(lambda: previous.query('ALERTS{alertname="KubeVitalsEtcdStoreDown", component="etcd-main"}'))
    cluster.mend()
    wait_for(lambda: ("resolved", *page) in paging.pages(), lambda: str(paging.pages()))
    assert paging.pages() == [("firing", *page), ("resolved", *page)]
