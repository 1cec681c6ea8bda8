"""As kubeadm builds it: everything on each host, and bound to or named by 127.0.0.1."""

import pytest

from lab.cluster import Shape
from lab.exporter import check

HOSTS = ("cp1", "cp2", "cp3")
SHAPE = Shape(version="1.34", events=(), apiservers=HOSTS, schedulers=HOSTS, controllers=HOSTS, loopback=True)
COMPONENTS = ("kube-apiserver", "kube-scheduler", "kube-controller-manager", "etcd-main")
WELL, DEGRADED = dict.fromkeys(COMPONENTS, "healthy"), dict.fromkeys(COMPONENTS, "degraded")
OTHERS = dict.fromkeys(("tunnel", "api-endpoint", "nodes"), "healthy")


def settled(status):
    return "pending" not in repr(status)


def test_scheduler_bound_to_loopback_on_another_host_is_not_reported_down(cluster, serve):
    status = serve().expect(WELL, settled)

    leader = cluster.leader("kube-scheduler")
    assert status.replicas("kube-scheduler", "evidence") == {**dict.fromkeys(HOSTS, "pod"), leader: "lease"}
    assert check(f"--kubeconfig={cluster.kubeconfig}").states == {**WELL, **OTHERS}


def test_three_apiservers_that_name_loopback_mean_three_members(serve):
    status = serve().expect(WELL, settled)

    assert status.replicas("etcd-main") == dict.fromkeys(HOSTS, "healthy")
    assert status["etcd-main"]["failure_tolerance"] == 1
    assert status.document["notes"] == []


def test_on_a_host_we_probe_its_own_loopback_and_no_other(cluster, serve):
    exporter = serve("--node-name=cp2", *cluster.etcd_flags(), host=cluster.host("cp2"))

    status = exporter.expect(WELL, settled)

    probed = [name for name, how in status.replicas("kube-scheduler", "evidence").items() if how == "probe"]
    assert probed == ["cp2"]
    assert status.replicas("etcd-main", "evidence") == dict.fromkeys(HOSTS, "probe")


@pytest.mark.long
def test_host_cut_off_degrades_its_components_then_its_replacement_leaves_no_trace(cluster, serve):
    early, direct = serve(), serve(*cluster.etcd_flags())
    early.expect(WELL, settled)

    cluster.host("cp3").cut_off()

    assert check(f"--kubeconfig={cluster.kubeconfig}").exit_status == 1
    status = early.expect(DEGRADED, lambda now: now.causes == ["kube-apiserver"])
    assert [status.replicas(name)["cp3"] for name in COMPONENTS] == ["unhealthy"] * 4
    late = serve(config={"startup_grace": "1s"})
    assert late.expect(DEGRADED)["etcd-main"]["failure_tolerance"] == 0
    assert check(f"--kubeconfig={cluster.kubeconfig}").states == {**DEGRADED, **OTHERS}

    old_address, new = cluster.host("cp3").ip, cluster.host("cp9")
    cluster.remove_host("cp3")
    cluster.etcd.add(new)
    cluster.start_apiserver(new)
    cluster.start_elected("kube-scheduler", new)
    cluster.start_elected("kube-controller-manager", new)
    cluster.wait_until_well()
    cluster.publish()

    for exporter in (early, late, direct):
        exporter.expect(
            WELL, lambda now: all(set(now.replicas(each)) == {"cp1", "cp2", "cp9"} for each in WELL)
        )
        text = exporter.get("/metrics").text
        assert "cp3" not in text
        assert old_address not in text
