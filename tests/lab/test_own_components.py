"""Components that users add, and the exporter's own life."""

import json
import sys

from lab import objects
from lab.cluster import minimal
from lab.waiting import wait_for

SHAPE = minimal()
SLICES = "/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices"


def start_web(cluster, name):
    host = cluster.host(name)
    return host, host.start(
        "web", [sys.executable, "-m", "http.server", "8181", "-d", cluster.network.folder]
    )


def test_components_by_selector_service_and_url(cluster, serve):
    (one, _), (two, second) = start_web(cluster, "w1"), start_web(cluster, "w2")
    probe = {
        "ports": [{"name": "ready", "containerPort": 8181}],
        "readinessProbe": {"httpGet": {"port": "ready"}},
    }
    for host in (one, two):
        objects.create_pod(cluster.api, f"dns-{host.name}", host.name, host.ip, {"k8s-app": "dns"}, probe)
    endpoints = {
        "metadata": {"name": "web", "labels": {"kubernetes.io/service-name": "web"}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [host.ip]} for host in (one, two)],
        "ports": [{"name": "http", "port": 8181}],
    }
    cluster.api.create(SLICES, endpoints)
    components = [
        {"name": "dns", "selector": "k8s-app=dns"},
        {"name": "web", "service": "kube-system/web", "path": "/"},
        {"name": "gateway", "urls": [f"http://{two.ip}:8181/"]},
    ]
    exporter = serve(config={"components": components})
    exporter.until_healthy()

    second.kill()

    status = exporter.expect({"dns": "degraded", "web": "degraded", "gateway": "unhealthy"})
    assert status.replicas("dns") == {"dns-w1": "healthy", "dns-w2": "unhealthy"}
    assert status.replicas("web") == {f"{one.ip}:8181": "healthy", f"{two.ip}:8181": "unhealthy"}


def test_series_of_a_pod_deleted_while_the_watch_is_down_go(cluster, serve):
    pods = [
        objects.create_pod(cluster.api, name, "cp1", "198.18.255.1", {"app": "x"}) for name in ("x1", "x2")
    ]
    watcher = cluster.host("watcher")
    exporter = serve(config={"components": [{"name": "x", "selector": "app=x"}]}, host=watcher)
    exporter.expect({"x": "healthy"}, lambda status: len(status.replicas("x")) == 2)

    # The apiserver's restart empties its history, so the deletion can be learned only from a new list.
    cluster.host("cp1").block(watcher)
    cluster.api.delete(pods[1])
    cluster.apiservers["cp1"].kill()
    cluster.mend()
    exporter.expect({"x": "unknown"})
    assert 'replica="x2"' in exporter.get("/metrics").text
    cluster.host("cp1").unblock(watcher)

    exporter.expect({"x": "healthy"}, lambda status: list(status.replicas("x")) == ["x1"])
    assert "x2" not in exporter.get("/metrics").text


def test_sighup_reloads_a_good_file_and_keeps_the_old_settings_for_a_bad_one(serve):
    exporter = serve()
    exporter.until_healthy()

    exporter.reload(json.dumps({"expect": ["kube-scheduler"], "startup_grace": "1s"}))
    assert exporter.expect({"kube-scheduler": "unhealthy"})["kube-scheduler"]["reason"] == "missing"

    exporter.reload("intervall: 5s")
    wait_for(lambda: exporter.values("config_last_reload_successful") == [0])
    assert "intervall: unknown key; did you mean interval?" in exporter.process.output()
    assert exporter.status().states["kube-scheduler"] == "unhealthy"
    assert exporter.process.terminate() == 0


def test_objects_that_an_etcd_restore_removed_are_dropped(cluster, serve):
    snapshot = cluster.etcd.snapshot()
    objects.create_node(cluster.api, "newer", "198.18.255.3")
    for _ in range(20):
        objects.flap(cluster.api, "newer")
    exporter = serve()
    exporter.until(lambda status: status.document["nodes"].get("total") == 2)

    cluster.apiservers["cp1"].kill()
    cluster.etcd.restore(snapshot)
    cluster.mend()

    exporter.until(lambda status: status.document["nodes"].get("total") == 1, 60)


def test_node_whose_address_the_apiserver_refuses_proves_no_tunnel_and_hides_none(cluster, serve):
    addresses = cluster.api.get(f"{objects.NODES}/cp1")["status"]["addresses"]
    local = [{"type": "InternalIP", "address": "127.0.0.1"}]
    cluster.api.patch(f"{objects.NODES}/cp1/status", {"status": {"addresses": local}})

    status = serve().expect({"tunnel": "unknown"}, lambda now: now["tunnel"]["reason"] == "traffic_unproven")

    cluster.api.patch(f"{objects.NODES}/cp1/status", {"status": {"addresses": addresses}})
    assert "HTTP 400" in status["tunnel"]["message"]
