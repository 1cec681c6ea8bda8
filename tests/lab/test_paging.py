"""From a killed process to a pager, through the shipped rules and Alertmanager configuration."""

import re

import pytest

from lab import ROOT, RULES
from lab.cluster import minimal
from lab.exporter import Exporter
from lab.monitoring import Alertmanager, Prometheus, Webhook
from lab.waiting import holds_for, wait_for

SHAPE = minimal(etcd=["cp1", "cp2", "cp3"], events=["ev1"], schedulers=["cp1"], etcd_bundle="etcd-3.4")
QUICK = {"interval": "1s", "startup_grace": "1s"}
SHORTER = {"EtcdStoreDown": 3, "APIServerDown": 8, "ComponentDown": 8, "recovery_seconds": 60}


class Paging:
    def __init__(self, cluster):
        network, self.webhook = cluster.network, Webhook()
        rules = RULES.read_text()
        for name, seconds in SHORTER.items():  # as a user would: the number on the setting's line
            rules, count = re.subn(rf"(: {name}}}, expr: )\d+", rf"\g<1>{seconds}", rules)
            assert count == 1
        routes = (
            (ROOT / "alerts" / "alertmanager.yaml")
            .read_text()
            .replace("http://127.0.0.1:9099", self.webhook.url)
        )
        routes = re.sub(r"(group_wait|group_interval): \w+", r"\1: 2s", routes)
        self.alertmanager = Alertmanager(network, network.write("alertmanager.yaml", routes))
        self.prometheus = Prometheus(network, [network.write("rules.yaml", rules)], self.alertmanager.address)
        self.exporters = [
            Exporter(network, f"--kubeconfig={cluster.kubeconfig}", config=QUICK) for _ in range(2)
        ]
        for exporter in self.exporters:
            exporter.until_healthy()
            self.prometheus.scrape(exporter.address, cluster="lab")
        wait_for(lambda: self.prometheus.query('kubevitals:component_down{component="etcd-main"} == 0'))

    def pages(self):
        sent = self.webhook.received.get("/pager", [])
        return [
            (each["status"], each["labels"]["alertname"], each["labels"]["component"])
            for one in sent
            for each in one["alerts"]
        ]

    def wait_until_muted(self, name):
        def is_muted():
            return any(
                each["labels"]["alertname"] == name and each["status"]["inhibitedBy"]
                for each in self.alertmanager.alerts()
            )

        wait_for(is_muted, f"{name} to fire, inhibited")


@pytest.fixture
def paging(cluster):
    started = Paging(cluster)
    yield started
    for each in (*started.exporters, started.prometheus, started.alertmanager):
        each.process.kill()
    started.webhook.close()


def test_dead_events_store_pages_once_stays_open_without_apiservers_and_resolves(cluster, paging):
    page = ("KubeVitalsEtcdStoreDown", "etcd-events")

    cluster.events.members["ev1"].kill()
    wait_for(paging.pages)
    assert paging.webhook.received["/pager"][0]["alerts"][0]["annotations"]["description"].startswith(
        "It holds events."
    )

    cluster.apiservers["cp1"].kill()
    for exporter in paging.exporters:
        exporter.process.kill()
        exporter.process.mend()
    paging.wait_until_muted("KubeVitalsAPIServerDown")
    assert holds_for(lambda: paging.pages() == [("firing", *page)], 5), paging.pages()

    cluster.mend()
    wait_for(lambda: ("resolved", *page) in paging.pages())
    wait_for(lambda: not paging.prometheus.query('ALERTS{severity="critical"}'))
    assert paging.pages() == [("firing", *page), ("resolved", *page)]


def test_lost_quorum_pages_for_etcd_and_not_for_what_depends_on_it(cluster, paging):
    page = ("KubeVitalsEtcdStoreDown", "etcd-main")

    for name in ("cp2", "cp3"):
        cluster.etcd.members[name].kill()

    paging.wait_until_muted("KubeVitalsComponentDown")  # the scheduler exits when it cannot renew
    cluster.mend()
    wait_for(lambda: ("resolved", *page) in paging.pages(), lambda: str(paging.pages()))
    wait_for(lambda: not paging.prometheus.query('ALERTS{severity="critical"}'))
    assert paging.pages() == [("firing", *page), ("resolved", *page)]
