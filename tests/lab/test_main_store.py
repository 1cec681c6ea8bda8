"""Three main members, asked directly."""

import pytest

from lab.cluster import minimal
from lab.exporter import Exporter, check
from lab.kubectl import get_cs

SHAPE = minimal(etcd=["cp1", "cp2", "cp3"], schedulers=["cp1"])


def test_members_report_leader_size_quota_and_lag(cluster, serve):
    exporter = serve(*cluster.etcd_flags())
    status = exporter.expect({"etcd-main": "healthy"}, lambda status: "pending" not in repr(status))

    assert status.replicas("etcd-main", "evidence") == dict.fromkeys(("cp1", "cp2", "cp3"), "probe")
    assert sorted(exporter.values("etcd_is_leader")) == [0, 0, 1]
    assert exporter.values("etcd_is_leader", replica=status["etcd-main"]["leader"]) == [1]
    assert exporter.values("etcd_quota_bytes") == [SHAPE.quota] * 3
    assert [0 < size < SHAPE.quota for size in exporter.values("etcd_db_size_bytes")] == [True] * 3
    assert [lag < 100 for lag in exporter.values("etcd_lag_entries")] == [True] * 3
    assert exporter.values("etcd_failure_tolerance") == [1]
    assert exporter.values("etcd_alarm") == [0, 0]


def test_one_address_and_no_cluster_is_enough_to_find_every_member(cluster):
    status = check(*cluster.etcd_flags(), f"--etcd-servers={cluster.etcd.urls[0].removeprefix('https://')}")

    assert status.states == {"etcd-main": "healthy"}
    assert status.replicas("etcd-main") == dict.fromkeys(("cp1", "cp2", "cp3"), "healthy")


def test_credentials_that_etcd_rejects_are_our_trouble_and_not_its(cluster):
    servers = cluster.etcd_flags(servers=True, credentials=False)
    stranger = [f"--etcd-certfile={cluster.admin.cert}", f"--etcd-keyfile={cluster.admin.key}"]

    for flags in ([f"--etcd-cafile={cluster.etcd_ca.cert}", *stranger], [f"--etcd-cafile={cluster.ca.cert}"]):
        status = check(*servers, *flags)
        assert (status.exit_status, status["etcd-main"]["reason"]) == (3, "tls_error"), status


def test_losing_one_member_degrades_and_losing_two_loses_quorum(cluster, serve):
    direct, indirect = serve(*cluster.etcd_flags()), serve()
    for exporter in (direct, indirect):
        exporter.expect({"etcd-main": "healthy", "kube-apiserver": "healthy", "kube-scheduler": "healthy"})

    cluster.etcd.members["cp3"].kill()
    for exporter in (direct, indirect):
        exporter.expect({"etcd-main": "degraded", "kube-apiserver": "healthy"})
        assert exporter.values("etcd_failure_tolerance") == [0]
    assert cluster.readyz("cp1").status_code == 200
    assert get_cs(f"--kubeconfig={cluster.kubeconfig}")["etcd-0"] == "Healthy"

    cluster.etcd.members["cp2"].kill()
    down = {"etcd-main": "unhealthy", "kube-apiserver": "degraded"}
    status = direct.expect(down, lambda status: status.replicas("etcd-main", "reason")["cp1"] == "no_quorum")
    assert (status["etcd-main"]["reason"], status["kube-apiserver"]["reason"]) == ("no_quorum", "store_down")
    assert indirect.expect(down)["etcd-main"]["reason"] == "read_failed"
    assert down.items() <= check(f"--kubeconfig={cluster.kubeconfig}").states.items()

    cluster.mend()
    for exporter in (direct, indirect):
        exporter.until_healthy()


def test_direct_probes_go_on_when_every_apiserver_is_killed_after_we_start(cluster, serve):
    exporter = serve(*cluster.etcd_flags())
    exporter.expect({"etcd-main": "healthy", "kube-apiserver": "healthy", "kube-scheduler": "healthy"})

    cluster.apiservers["cp1"].kill()
    exporter.expect({"kube-apiserver": "unhealthy", "etcd-main": "healthy"})
    cluster.etcd.members["cp3"].kill()
    exporter.expect({"kube-apiserver": "unhealthy", "etcd-main": "degraded"})
    assert exporter.get("/-/ready").status_code == 200


@pytest.mark.long
def test_we_start_and_serve_when_every_apiserver_is_already_dead(cluster, serve):
    cluster.apiservers["cp1"].kill()

    exporter = serve(*cluster.etcd_flags(servers=True), config={"startup_grace": "3s"})

    unseen = dict.fromkeys(("kube-scheduler", "tunnel"), "unknown")
    status = exporter.expect({"kube-apiserver": "unhealthy", "etcd-main": "healthy", **unseen})
    assert status["kube-apiserver"]["reason"] == "refused"
    assert check(f"--kubeconfig={cluster.kubeconfig}").states["kube-apiserver"] == "unhealthy"
    cluster.mend()
    exporter.expect({"kube-apiserver": "healthy", "kube-scheduler": "healthy"})


def test_learner_is_healthy_and_does_not_vote(cluster):
    with Exporter(cluster.network, *cluster.etcd_flags(servers=True), config={"interval": "1s"}) as exporter:
        exporter.until_healthy()

        cluster.etcd.add(cluster.host("cp4"), learner=True)
        status = exporter.until(lambda status: status.replicas("etcd-main").get("cp4") == "healthy")
        assert status.states == {"etcd-main": "healthy"}
        assert status.replicas("etcd-main", "message")["cp4"].startswith("learner")

        # Counted as a voter, the learner would leave two of four here, and no quorum.
        cluster.etcd.members["cp4"].kill()
        status = exporter.until_states({"etcd-main": "degraded"})
        assert status["etcd-main"]["failure_tolerance"] == 1
        cluster.etcd.remove("cp4")
        assert "cp4" not in exporter.until_healthy().replicas("etcd-main")
