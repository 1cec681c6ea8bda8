"""The package as users install it, and kubeconfigs as kubectl reads them."""

import base64
import json
import os
import shutil
import socket
import sys
from datetime import UTC, datetime, timedelta

import pytest

from lab import packages, programs, standins
from lab.cluster import ALL_RIGHTS, minimal
from lab.exporter import Exporter, check, run
from lab.network import free_port
from lab.waiting import wait_for

SHAPE = minimal()


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_checks_and_serves(cluster, source, tmp_path):
    folder = packages.bin_folder(source)
    env = {"PATH": str(folder), "KUBECONFIG": str(cluster.kubeconfig)}

    direct = check(*cluster.etcd_flags(), command=[folder / "kubevitals"], env=env, cwd=tmp_path)
    plugin = run("vitals", command=[programs.find("kubectl")], env=env, cwd=tmp_path)

    assert (direct.exit_status, direct.replicas("etcd-main", "evidence")) == (0, {"cp1": "probe"})
    assert (plugin.returncode, plugin.stdout.splitlines()[0]) == (0, "The control plane is healthy.")
    with Exporter(cluster.network, command=[folder / "kubevitals", "serve"], env=env) as exporter:
        exporter.until_healthy()
        assert [exporter.get(path).status_code for path in ("/", "/page.js", "/page.css")] == [200] * 3


@pytest.fixture(scope="module")
def token(shared_cluster):
    return shared_cluster.token_for("reader", ALL_RIGHTS)


def kubeconfig(path, cluster, user, **overrides):
    server = {"server": cluster.url("cp1"), "certificate-authority": str(cluster.ca.cert), **overrides}
    document = {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {key: value for key, value in server.items() if value}}],
        "users": [{"name": "u", "user": user}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(document))
    return path


def assert_both_get_in(files, *flags):
    env = {**os.environ, "KUBECONFIG": os.pathsep.join(map(str, files))}
    theirs = run("get", "nodes", *flags, command=[programs.find("kubectl")], env=env)
    assert theirs.returncode == 0, theirs.stderr
    ours = check(*flags, env=env)
    assert (ours.exit_status, ours.document["nodes"]["message"]) == (0, "1 of 1 Ready"), ours


def embedded(path):
    return base64.b64encode(path.read_bytes()).decode()


def test_embedded_and_relative_certificates_and_token_files(cluster, token, tmp_path):
    inline = {
        "client-certificate-data": embedded(cluster.admin.cert),
        "client-key-data": embedded(cluster.admin.key),
    }
    authority = {"certificate-authority": None, "certificate-authority-data": embedded(cluster.ca.cert)}
    assert_both_get_in([kubeconfig(tmp_path / "inline", cluster, inline, **authority)])

    shutil.copy(cluster.ca.cert, tmp_path / "ca")
    (tmp_path / "token").write_text(f"{token}\n")
    relative = kubeconfig(
        tmp_path / "sub" / "config", cluster, {"tokenFile": "../token"}, **{"certificate-authority": "../ca"}
    )
    assert_both_get_in([relative])


def test_first_file_wins_and_context_chooses(cluster, token, tmp_path):
    good, bad = (
        kubeconfig(tmp_path / "good", cluster, {"token": token}),
        kubeconfig(tmp_path / "bad", cluster, {"token": "no"}),
    )
    bad.write_text(bad.read_text().replace('"current-context": "c"', '"current-context": "missing"'))
    (tmp_path / "choice").write_text("current-context: missing")

    assert_both_get_in([tmp_path / "absent", good, bad])
    assert_both_get_in([tmp_path / "choice", good], "--context=c")
    refused = run("check", env={**os.environ, "KUBECONFIG": f"{bad}:{good}"})
    assert (refused.returncode, "there is no context 'missing'" in refused.stderr) == (64, True)


def test_tls_server_name_and_proxy_url(cluster, token, tmp_path):
    # Through the proxy, 127.0.0.2 is the apiserver's host; its certificate does not name that address.
    host = cluster.host("cp1")
    proxy = host.start("proxy", standins.command("connect_proxy", f"{host.ip}:3128"))
    route = {"server": "https://127.0.0.2:6443", "proxy-url": f"http://{host.ip}:3128"}
    path = kubeconfig(tmp_path / "config", cluster, {"token": token}, **route)
    wait_for(lambda: check(f"--kubeconfig={path}")["kube-apiserver"]["reason"] == "tls_error")

    assert_both_get_in(
        [
            kubeconfig(
                path, cluster, {"token": token}, **route, **{"tls-server-name": "kubernetes.default.svc"}
            )
        ]
    )
    proxy.kill()
    assert check(f"--kubeconfig={path}").exit_status == 3


def test_socks_proxy_url(cluster, token, tmp_path):
    port = free_port()
    cluster.network.start("socks", standins.command("socks_proxy", port))
    wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None)

    assert_both_get_in(
        [
            kubeconfig(
                tmp_path / "config", cluster, {"token": token}, **{"proxy-url": f"socks5://127.0.0.1:{port}"}
            )
        ]
    )


def plugin(folder, status):
    (folder / "status").write_text(json.dumps(status))
    script = f"""#!{sys.executable}
import json, os
open("{folder}/runs", "a").write(os.environ["GREETING"])
asked = json.loads(os.environ["KUBERNETES_EXEC_INFO"])
print(json.dumps({{**asked, "status": json.load(open("{folder}/status"))}}))
"""
    (folder / "login").write_text(script)
    (folder / "login").chmod(0o755)
    own = {"command": "./login", "env": [{"name": "GREETING", "value": "x"}], "interactiveMode": "Never"}
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", **own}}


def test_exec_plugin_may_issue_a_certificate(cluster, tmp_path):
    status = {
        "clientCertificateData": cluster.admin.cert.read_text(),
        "clientKeyData": cluster.admin.key.read_text(),
    }

    assert_both_get_in([kubeconfig(tmp_path / "config", cluster, plugin(tmp_path, status))])


def test_exec_plugin_runs_once_and_again_when_its_token_expires(cluster, token, tmp_path):
    soon = (datetime.now(UTC) + timedelta(seconds=8)).isoformat()
    path = kubeconfig(
        tmp_path / "config", cluster, plugin(tmp_path, {"token": token, "expirationTimestamp": soon})
    )

    with Exporter(cluster.network, f"--kubeconfig={path}", config={"interval": "500ms"}) as exporter:
        wait_for((tmp_path / "runs").exists)
        exporter.until_healthy()
        plugin(tmp_path, {"token": token})
        wait_for(lambda: len((tmp_path / "runs").read_text()) > 1, "a second run")

        assert len((tmp_path / "runs").read_text()) <= 3  # not one for each request
        assert token not in exporter.process.output() + exporter.get("/api/status").text


def test_missing_exec_plugin_is_unknown_with_its_hint(cluster, tmp_path):
    user = {"exec": {"command": "no-such-plugin", "installHint": "Install it from the wiki."}}

    status = check(f"--kubeconfig={kubeconfig(tmp_path / 'config', cluster, user)}")

    assert (status.exit_status, status["kube-apiserver"]["reason"]) == (3, "login_failed")
    assert "Install it from the wiki." in status["kube-apiserver"]["message"]
