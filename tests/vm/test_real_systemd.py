"""`make test-vm`: the agent under real systemd. The reboot is the guest's own."""

import json

import pytest

from lab import objects
from lab.cluster import Cluster, minimal
from lab.exporter import Answers
from lab.vm import NODE, Machine
from lab.waiting import wait_for

SLOW = 420  # the guest's processor is emulated
CONFIG = {
    "agent": {
        "repair": "on",
        "timeout": "5s",
        "cool_down": "20s",
        "restart_kubelet": {"failures": 3, "lasting": "20s"},
        "reboot": {"enabled": True, "recheck": "2s"},
    }
}


@pytest.mark.timeout(1800)
def test_agent_restarts_a_frozen_kubelet_then_reboots_and_uncordons_with_its_ledger():
    with Cluster(minimal()) as cluster:
        machine = Machine(cluster, CONFIG)
        agent = Answers(machine.agent_address, machine.process)

        def node():
            return cluster.api.get(f"{objects.NODES}/{NODE}")

        def done(action):
            return agent.values("repairs_total", action=action, outcome="done")

        def journal():
            return machine.run("journalctl -n 40 -u kubevitals-agent -u kubelet")

        agent.until(lambda now: now.states == {"kubelet": "healthy"} and not now.document["notes"], SLOW)
        wait_for(lambda: objects.is_ready(node()), journal, SLOW)
        first_pid = machine.run("systemctl show -P MainPID kubelet")
        first_boot = machine.run("cat /proc/sys/kernel/random/boot_id")

        machine.run(f"kill -STOP {first_pid}")
        wait_for(lambda: done("restart_kubelet") == [1], journal, SLOW)
        agent.until_states({"kubelet": "healthy"}, SLOW)
        assert machine.run("systemctl show -P MainPID kubelet") not in (first_pid, "0")

        objects.flap(cluster.api, NODE)
        wait_for(lambda: node()["spec"].get("unschedulable"), journal, SLOW)
        wait_for(lambda: node()["status"]["nodeInfo"]["bootID"] != first_boot, "a new boot", SLOW)
        wait_for(lambda: done("uncordon") == [1], journal, SLOW)

        assert not node()["spec"].get("unschedulable")
        ledger = json.loads(machine.run("cat /var/lib/kubevitals/ledger.json"))
        assert [len(ledger["attempts"][action]) for action in ("restart_kubelet", "reboot")] == [1, 1]
        assert agent.values("repair_budget_remaining", action="reboot") == [2]
