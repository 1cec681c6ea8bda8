"""An exporter whose every asserted state is also read back from a real Prometheus."""

import subprocess

from lab import programs
from lab.exporter import Exporter
from lab.waiting import wait_for

QUICK = {"interval": "1s"}
# Every component of a sound lab cluster that has both leaders and an events store.
WELL = dict.fromkeys(
    (
        "kube-apiserver",
        "kube-scheduler",
        "kube-controller-manager",
        "etcd-main",
        "etcd-events",
        "tunnel",
        "api-endpoint",
        "nodes",
    ),
    "healthy",
)


class ScrapedExporter(Exporter):
    def __init__(self, cluster, prometheus, *flags, config=None, kubeconfig=None, **options):
        flags = (f"--kubeconfig={kubeconfig or cluster.kubeconfig}", *flags)
        super().__init__(cluster.network, *flags, config={**QUICK, **(config or {})}, **options)
        self.prometheus = prometheus
        prometheus.scrape(self.address)

    def scraped_states(self):
        series = self.prometheus.query(f'kubevitals_component_state{{instance="{self.address}"}} == 1')
        return {each["metric"]["component"]: each["metric"]["state"] for each in series}

    def expect(self, states, also=lambda status: True):
        status = self.until(lambda status: states.items() <= status.states.items() and also(status))
        wait_for(
            lambda: states.items() <= self.scraped_states().items(), lambda: f"Prometheus: {self.status()}"
        )
        self.assert_clean_metrics()
        return status

    def assert_clean_metrics(self):
        assert self.samples()
        command = [programs.find("promtool"), "check", "metrics"]
        linted = subprocess.run(
            command, input=self.get("/metrics").text, capture_output=True, text=True, check=False
        )
        assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")
