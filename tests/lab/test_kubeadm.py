"""The chart's pods, in real containers, on a cluster made by `kubeadm init`."""

import pytest

from lab import objects
from lab.chart import CHART, NAMESPACE, helm
from lab.exporter import Answers
from lab.kubeadm import KubeadmCluster
from lab.waiting import wait_for

pytestmark = pytest.mark.timeout(900)
PROBED = ("kube-apiserver", "kube-scheduler", "kube-controller-manager", "etcd-main")
WELL = dict.fromkeys((*PROBED, "tunnel"), "healthy")
QUICK = {"interval": "2s"}


@pytest.fixture(scope="module")
def kubeadm():
    with KubeadmCluster() as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def mended(kubeadm):
    kubeadm.mend()


def install(kubeadm, chart=CHART, **values):
    flags = ("--install", "--create-namespace", "--wait", f"--kubeconfig={kubeadm.kubeconfig}")
    helm("upgrade", "kubevitals", chart, *flags, values={"config": QUICK, **values})


def pod_of(kubeadm, component):
    def ready():
        pods = kubeadm.pods(NAMESPACE, f"app.kubernetes.io/component={component}")
        return next(filter(objects.is_ready, pods), None)

    pod = wait_for(ready, f"a Ready {component}")
    port = pod["spec"]["containers"][0]["ports"][0]["containerPort"]
    return Answers(f"{pod['status']['podIP']}:{port}", kubeadm.process)


def test_default_pods_and_the_agent_follow_the_schedulers_manifest(kubeadm):
    install(kubeadm, agent={"enabled": True})
    exporter = pod_of(kubeadm, "exporter")
    assert WELL.items() <= exporter.until_healthy().states.items()
    pod_of(kubeadm, "agent").until(
        lambda now: now.states == {"kubelet": "healthy"} and not now.document["notes"]
    )

    kubeadm.stop("kube-scheduler")
    exporter.until_states({**WELL, "kube-scheduler": "unhealthy"})

    kubeadm.mend()
    exporter.until_healthy()


def test_control_plane_pod_probes_everything_and_follows_etcds_manifest(kubeadm):
    install(kubeadm, controlPlane={"enabled": True})
    exporter = pod_of(kubeadm, "control-plane")
    status = exporter.until_healthy()
    assert [status.replicas(name, "evidence") for name in PROBED] == [{"cp1": "probe"}] * 4

    kubeadm.stop("etcd")
    exporter.until_states({"etcd-main": "unhealthy"})

    kubeadm.mend()
    exporter.until_healthy(180)
