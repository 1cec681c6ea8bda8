"""What etcd's members hold: revisions, sizes, and their number."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from lab.etcd import Etcd
from lab.exporter import Exporter, check
from lab.network import Network
from lab.pki import Authority
from lab.waiting import wait_for


@pytest.fixture
def etcd():
    with Network() as network:
        ca = Authority(network.folder)
        own = ca.issue("client")
        started = Etcd("etcd", [network.host(name) for name in ("e1", "e2", "e3")], 2379, ca, own, 2**31)
        started.wait_until_up()
        started.flags = [
            f"--etcd-servers={started.urls[0]}",
            f"--etcd-cafile={ca.cert}",
            f"--etcd-certfile={own.cert}",
            f"--etcd-keyfile={own.key}",
        ]
        started.network = network
        yield started


def test_busy_store_is_healthy_and_a_member_with_other_data_is_named(etcd):
    older = etcd.snapshot("older")
    with Exporter(etcd.network, *etcd.flags, config={"interval": "100ms"}) as exporter:
        exporter.until_healthy()
        with ThreadPoolExecutor(4) as pool:
            assert all(
                each.stdout
                for each in pool.map(lambda number: etcd.ctl("put", f"/{number}", "x"), range(200))
            )
        assert exporter.status().document["changes"] == []

    etcd.restore(etcd.snapshot("newer"), e3=older)

    # Until the third member answers, two differ and both are named.
    store = wait_for(
        lambda: "the data on e3 differs" in (found := check(*etcd.flags)["etcd-main"])["message"] and found
    )
    assert (store["state"], store["reason"]) == ("unhealthy", "members_diverged")


def test_even_number_of_voters_is_a_risk_unless_one_is_being_added(etcd):
    assert check(*etcd.flags).risks == {}

    etcd.add(etcd.network.host("e4"), learner=True)
    assert check(*etcd.flags).risks == {}

    etcd.remove("e4")
    etcd.remove("e3")
    assert check(*etcd.flags).risks == {"etcd-main": "etcd_even_members"}
