"""Admission, against real webhooks' failures."""

import re
import shlex

import pytest

from lab import objects, work
from lab.cluster import minimal
from lab.exporter import UNHURRIED, check, run
from lab.kubectl import kubectl
from lab.waiting import wait_for

SHAPE = minimal(version="1.34", schedulers=["cp1"], controllers=["cp1"], workloads=True)


@pytest.fixture(autouse=True)
def without_webhooks(shared_cluster):
    yield
    work.clean_up(shared_cluster)


def can_create_pods(cluster):
    pod = {"metadata": {"name": "x"}, "spec": work.pod_spec()}
    return cluster.api.request("POST", f"{objects.pods_path('default')}?dryRun=All", json=pod).is_success


def test_dead_webhook_is_the_cause_and_its_advice_is_the_way_out(cluster, serve):
    exporter, ignoring = serve(), serve(config={"ignore": [f"admission/{work.WEBHOOK}"]})
    assert "admission" not in exporter.until_healthy().states

    work.add_webhook(cluster)

    status = exporter.expect({"admission": "unhealthy"})
    wait_for(lambda: not can_create_pods(cluster))
    assert (status.causes, status["admission"]["reason"]) == (["admission"], "webhook_failing")
    assert all(
        part in status["admission"]["message"] for part in (work.WEBHOOK, "default/guard", "blocks pods")
    )
    assert ignoring.until_healthy().document["notes"] == []
    table = run("check", UNHURRIED, f"--kubeconfig={cluster.kubeconfig}")
    assert (table.returncode, cluster.readyz("cp1").status_code) == (2, 200)
    (command,) = re.findall(r"`kubectl (patch .*)`", table.stdout)
    kubectl(f"--kubeconfig={cluster.kubeconfig}", *shlex.split(command)).check_returncode()
    wait_for(lambda: can_create_pods(cluster))
    exporter.expect({"admission": "degraded"})


def test_webhook_that_rejects_is_working_and_one_that_freezes_or_dies_is_not(cluster, serve):
    process, port = work.start_webhook(cluster, "deny")
    work.add_webhook(cluster, port)
    wait_for(lambda: not can_create_pods(cluster))
    work.add_deployment(cluster)
    exporter = serve()
    assert exporter.until_healthy().replicas("admission", "evidence") == {work.WEBHOOK: "probe"}

    for fault in (process.freeze, process.kill):
        fault()
        exporter.until_states({"admission": "unhealthy"})
        process.mend()
        exporter.until_states({"admission": "healthy"})


def test_certificate_for_another_name_cannot_be_called(cluster):
    work.add_webhook(cluster, work.start_webhook(cluster, name="other.default.svc")[1])

    status = check(f"--kubeconfig={cluster.kubeconfig}")

    assert (status.causes, status.exit_status, can_create_pods(cluster)) == (["admission"], 2, False), status


def test_webhook_that_answers_500_shows_in_a_dry_run_or_once_a_controller_meets_it(cluster, serve):
    work.add_webhook(cluster, work.start_webhook(cluster, "error")[1])
    exporter = serve()
    exporter.until_healthy()
    wait_for(lambda: not can_create_pods(cluster))

    flags = (f"--kubeconfig={cluster.kubeconfig}", "--active-checks")
    failing = wait_for(lambda: (now := check(*flags)).states["admission"] == "unhealthy" and now)
    assert "dry-run pod" in failing["admission"]["message"]
    work.add_deployment(cluster, "refused")
    assert "default/refused" in exporter.until_states({"admission": "unhealthy"})["admission"]["message"]


def test_webhook_that_covers_leases_is_the_one_cause_and_etcd_is_healthy(cluster, serve):
    exporter = serve()
    exporter.until_healthy()

    work.add_webhook(cluster, rules=[work.PODS, work.LEASES])

    down = dict.fromkeys(("admission", "kube-scheduler", "kube-controller-manager"), "unhealthy")
    status = exporter.expect({**down, "etcd-main": "healthy"}, lambda now: now.causes == ["admission"])
    assert status.risks == {work.WEBHOOK: "webhook_can_lock_out"}
    once = wait_for(
        lambda: (
            (now := check(f"--kubeconfig={cluster.kubeconfig}")).states["kube-scheduler"] == "unhealthy"
            and now
        )
    )
    assert (once.causes, once.states["etcd-main"]) == (["admission"], "healthy")
    assert "etcd-main" not in {each["component"] for each in exporter.status().document["changes"]}
