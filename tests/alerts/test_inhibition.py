"""The shipped configuration in a real Alertmanager."""

import pytest

from lab import ROOT
from lab.monitoring import Alertmanager
from lab.network import Network
from lab.waiting import wait_for


def alert(name, component="", kind="", cluster="a", **more):
    labels = {
        "alertname": f"KubeVitals{name}",
        "component": component,
        "kind": kind,
        "cluster": cluster,
        **more,
    }
    return {key: value for key, value in labels.items() if value}


SCHEDULER = alert("ComponentDown", "kube-scheduler", "control-plane")
APISERVER = alert("APIServerDown", "kube-apiserver", "control-plane")


@pytest.mark.parametrize(
    ("cause", "muted", "heard"),
    [
        (
            alert("Cause", "etcd-main"),
            [SCHEDULER, APISERVER, alert("TunnelDown", "tunnel", "tunnel"), alert("NodeFlapping", node="n")],
            [
                {**SCHEDULER, "cluster": "b"},
                alert("ComponentDown", "gateway", "custom"),
                alert("ExporterAbsent"),
            ],
        ),
        (alert("Cause", "etcd-events"), [APISERVER], [SCHEDULER]),
        (
            alert("Cause", "kube-apiserver"),
            [SCHEDULER],
            [APISERVER, alert("EtcdStoreDown", "etcd-main", "etcd")],
        ),
        (alert("Cause", "etcd-main", cluster=""), [alert("Blind", "x", cluster="")], [SCHEDULER]),
        (
            alert("TunnelDown", "tunnel", "tunnel"),
            [alert("ComponentDown", "konnectivity-server", "tunnel")],
            [SCHEDULER],
        ),
    ],
)
def test_cause_mutes_its_symptoms_within_its_cluster(cause, muted, heard):
    with Network() as network:
        alertmanager = Alertmanager(network, ROOT / "alerts" / "alertmanager.yaml")

        alertmanager.send(cause, *muted, *heard)

        def silent():
            found = [each["labels"] for each in alertmanager.alerts() if each["status"]["inhibitedBy"]]
            return sorted(sorted(each.items()) for each in found)

        wait_for(
            lambda: silent() == sorted(sorted(each.items()) for each in muted), lambda: str(silent()), 20
        )
