"""What differs between etcd's releases and settings."""

import pytest

from lab.etcd import Etcd
from lab.exporter import check
from lab.network import Network
from lab.pki import Authority


@pytest.fixture
def start():
    with Network() as network:
        ca = Authority(network.folder)

        def started(bundle, *flags):
            etcd = Etcd("etcd", [network.host("cp1")], 2379, ca, ca.issue("root"), 2**31, bundle, flags)
            etcd.wait_until_up()
            return etcd, look_as

        def look_as(user):
            own = ca.issue(user)
            tls = [f"--etcd-cafile={ca.cert}", f"--etcd-certfile={own.cert}", f"--etcd-keyfile={own.key}"]
            return check(f"--etcd-servers=https://{network.host('cp1').ip}:2379", *tls)["etcd-main"]

        yield started


@pytest.mark.parametrize("bundle", ["etcd-3.5", "newest"])
def test_client_port_that_speaks_only_grpc_is_healthy(start, bundle):
    _, look_as = start(bundle, "--listen-client-http-urls=https://127.0.0.1:2382")

    assert look_as("client")["state"] == "healthy"


@pytest.mark.parametrize("bundle", ["etcd-3.4", "etcd-3.5", "newest"])
def test_user_that_etcd_does_not_know_is_unknown_and_told_the_permission(start, bundle):
    etcd, look_as = start(bundle)
    for command in ("user add root --no-password", "user grant-role root root", "auth enable"):
        etcd.ctl(*command.split()).check_returncode()

    stranger = look_as("stranger")

    assert (stranger["state"], stranger["reason"]) == ("unknown", "forbidden")
    assert "needs an etcd user" in stranger["message"]
    assert look_as("root")["state"] == "healthy"
