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


SCHEDULER = alert("ComponentDown", "kube-scheduler", "control-plane", severity="critical")


@pytest.mark.parametrize(
    ("cause", "muted", "heard"),
    [
        (
            alert("Cause", "etcd-main"),
            [alert("NodeFlapping", node="n"), alert("Blind", "x")],
            [SCHEDULER, alert("NodeFlapping", cluster="b", node="n"), alert("ExporterAbsent")],
        ),
        (alert("Cause", "etcd-main", cluster=""), [alert("Blind", "x", cluster="")], [alert("Blind", "x")]),
        (
            SCHEDULER,
            [alert("ComponentFlapping", "kube-scheduler", severity="warning")],
            [alert("ComponentFlapping", "gateway", severity="warning")],
        ),
    ],
)
def test_warning_that_another_alert_covers_is_muted_within_its_cluster(cause, muted, heard):
    with Network() as network:
        alertmanager = Alertmanager(network, ROOT / "alerts" / "alertmanager.yaml")

        alertmanager.send(cause, *muted, *heard)

        def silent():
            found = [each["labels"] for each in alertmanager.alerts() if each["status"]["inhibitedBy"]]
            return sorted(sorted(each.items()) for each in found)

        wait_for(
            lambda: silent() == sorted(sorted(each.items()) for each in muted), lambda: str(silent()), 20
        )
