"""As on k3s or a managed cluster: no control-plane pods, and anonymous access off."""

from lab.cluster import minimal
from lab.exporter import check

SHAPE = minimal(
    version="1.34",
    events=["ev1"],
    schedulers=["cp2"],
    controllers=["cp2"],
    pods=False,
    apiserver_flags=["--anonymous-auth=false"],
)
WELL = dict.fromkeys(
    ("kube-apiserver", "kube-scheduler", "kube-controller-manager", "etcd-main", "etcd-events"), "healthy"
)


def test_components_without_pods_are_healthy_by_lease(cluster, serve):
    status = serve().expect(WELL)

    assert status.replicas("kube-scheduler", "evidence") == {"cp2": "lease"}
    assert status.replicas("kube-apiserver", "evidence") == {f"{cluster.host('cp1').ip}:6443": "probe"}
    assert check(f"--kubeconfig={cluster.kubeconfig}").exit_status == 0


def test_only_scheduler_killed_is_unhealthy_by_lease(cluster, serve):
    exporter = serve()
    exporter.expect(WELL)

    cluster.schedulers["cp2"].kill()
    cluster.controllers["cp2"].kill()  # two Leases stop together, yet the store is not to blame

    down = {**WELL, "kube-scheduler": "unhealthy", "kube-controller-manager": "unhealthy"}
    status = exporter.expect(down)
    assert status["kube-scheduler"]["reason"] == "no_leader"
    assert status.replicas("kube-scheduler", "evidence") == {"cp2": "lease"}
    assert down.items() <= check(f"--kubeconfig={cluster.kubeconfig}").states.items()


def test_events_are_checked_although_the_layout_cannot_be_read(cluster, serve):
    exporter = serve()
    exporter.expect({**WELL, "etcd-override-0": "healthy"})

    cluster.events.members["ev1"].kill()

    down = {"etcd-events": "unhealthy", "etcd-override-0": "unhealthy", "kube-apiserver": "degraded"}
    exporter.expect({**WELL, **down})
    assert exporter.values("check_ok", check="etcd-override-0") == [0]


def test_user_with_too_few_rights_gets_unknown_and_the_missing_permission(cluster, serve):
    kubeconfig = cluster.kubeconfig_for(cluster.ca.issue("intern"))

    unseen = dict.fromkeys(("kube-scheduler", "kube-controller-manager", "etcd-events"), "unknown")
    status = serve(kubeconfig=kubeconfig).expect({**WELL, **unseen})

    assert status["kube-scheduler"]["reason"] == "forbidden"
    assert 'cannot list resource "leases"' in status["kube-scheduler"]["message"]
    assert 'cannot get resource "events"' in status["etcd-events"]["message"]
    assert check(f"--kubeconfig={kubeconfig}").exit_status == 3


def test_rejected_token_is_unknown_and_not_an_outage(cluster):
    status = check(f"--kubeconfig={cluster.kubeconfig_for('not-a-token')}")

    assert status.exit_status == 3
    assert status["kube-apiserver"]["reason"] == "unauthorized"
