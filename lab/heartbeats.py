"""Stands in for kubelets: node Leases, mirror pods' readiness, and an `ok` on the kubelet's port."""

import contextlib
import threading
from dataclasses import dataclass, field

import httpx

from lab import objects, standins
from lab.api import Api
from lab.network import Host
from lab.pki import Identity
from lab.process import Process

PERIOD = 2


@dataclass
class _Machine:
    host: Host
    pods: dict[str, Process] = field(default_factory=dict)


class Heartbeats:
    """A host that is cut off falls silent, and the real controller-manager marks its Node."""

    def __init__(self, api: Api, serving: Identity) -> None:
        self._api, self._serving = api, serving
        self._machines: dict[str, _Machine] = {}
        self._stopped = threading.Event()
        threading.Thread(target=self._run, daemon=True).start()

    def add_node(self, host: Host, role: str = "control-plane") -> None:
        if host.name not in self._machines:
            host.start("kubelet", standins.command("kubelet", self._serving.cert, self._serving.key))
            objects.create_node(self._api, host.name, host.ip, {f"node-role.kubernetes.io/{role}": ""})
            # The node controller ignores the renewals of a Lease that it first saw with no time.
            spec = {"renewTime": objects.now(micro=True)}
            self._api.ensure(objects.NODE_LEASES, {"metadata": {"name": host.name}, "spec": spec})
            self._machines[host.name] = _Machine(host)

    def add_pod(self, host: Host, path: str, process: Process) -> None:
        self._machines[host.name].pods[path] = process

    def remove_node(self, name: str) -> None:
        machine = self._machines.pop(name)
        self._api.delete(f"{objects.NODES}/{name}")
        for path in machine.pods:
            self._api.delete(path)

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        while not self._stopped.wait(PERIOD):
            for machine in list(self._machines.values()):
                if machine.host.connected:
                    # Outages of the apiserver are the lab's purpose.
                    with contextlib.suppress(httpx.HTTPError):
                        self._beat(machine)

    def _beat(self, machine: _Machine) -> None:
        name = machine.host.name
        self._api.patch(f"{objects.NODE_LEASES}/{name}", {"spec": {"renewTime": objects.now(micro=True)}})
        if not objects.is_ready(self._api.get(f"{objects.NODES}/{name}")):
            objects.set_node_ready(self._api, name, "True")
        for path, process in list(machine.pods.items()):
            pod = self._api.request("GET", path)
            if pod.is_success and objects.is_ready(pod.json()) != process.running:
                objects.set_pod_ready(self._api, path, ready=process.running)
