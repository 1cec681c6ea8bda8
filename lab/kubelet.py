"""A real kubelet and containerd. It turns Ready and answers, but is given no container to run."""

import json
from pathlib import Path

from lab import objects, programs
from lab.cluster import Cluster
from lab.waiting import wait_for

# A kubelet sets kernel parameters and makes cgroups. It gets plain files for the first, and the
# second read-only; the sandbox has already made the rest of /proc/sys read-only.
_CONFINE = """
set -e
for name in {settings}; do mount --bind {folder}/$(basename $name) /proc/sys/$name; done
for point in $(awk '$3 ~ /^cgroup/ {{print $2}}' /proc/mounts); do mount -o remount,bind,ro $point; done
mount --bind {folder}/lib /var/lib
mount -t tmpfs tmpfs /var/log
[ ! -e /dev/kmsg ] || mount --bind {folder}/kmsg /dev/kmsg
exec "$@"
"""
_SETTINGS = {
    "kernel/panic": "10",
    "kernel/panic_on_oops": "1",
    "vm/overcommit_memory": "1",
    "vm/panic_on_oom": "0",
    "kernel/keys/root_maxkeys": "1000000",
    "kernel/keys/root_maxbytes": "25000000",
}


class Kubelet:
    def __init__(self, cluster: Cluster, name: str) -> None:
        self._cluster, self.name = cluster, name
        self.host = cluster.host(name)
        self._folder = cluster.network.folder / name
        (self._folder / "lib").mkdir(parents=True)
        self._write("kmsg", "")
        for setting, value in _SETTINGS.items():
            self._write(Path(setting).name, value)
        script = _CONFINE.format(folder=self._folder, settings=" ".join(_SETTINGS))
        confined = ["unshare", "--mount", "sh", "-c", script, "sh"]
        containerd = [programs.find("containerd"), f"--config={self._containerd_config()}"]
        self.containerd = self.host.start("containerd", [*confined, *containerd])
        wait_for((self._folder / "containerd.sock").exists, self.containerd.output)
        kubeconfig = cluster.kubeconfig_for(cluster.ca.issue(f"system:node:{name}", group="system:nodes"))
        command = [
            programs.find("kubelet", cluster.shape.version),
            f"--config={self._kubelet_config()}",
            f"--kubeconfig={kubeconfig}",
            f"--node-ip={self.host.ip}",
        ]
        self.process = self.host.start("kubelet", [*confined, *command])

    def _write(self, name: str, text: str) -> Path:
        return self._cluster.network.write(f"{self.name}/{name}", text)

    def _containerd_config(self) -> Path:
        network = {"cniVersion": "0.3.1", "name": "lab", "plugins": [{"type": "loopback"}]}
        self._write("cni/lab.conflist", json.dumps(network))
        lines = (
            "version = 2",
            f'root = "{self._folder}/containerd"',
            f'state = "{self._folder}/containerd-state"',
            'disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]',
            f'grpc.address = "{self._folder}/containerd.sock"',
            '[plugins."io.containerd.grpc.v1.cri"]',
            'sandbox_image = "127.0.0.1:1/none"',  # so that no pull leaves the host
            'containerd.snapshotter = "native"',
            f'cni.conf_dir = "{self._folder}/cni"',
        )
        return self._write("containerd.toml", "\n".join(lines))

    def _kubelet_config(self) -> Path:
        own = self._cluster.ca.issue(f"kubelet-{self.name}", self.host.ip, "127.0.0.1")
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": f"unix://{self._folder}/containerd.sock",
            "tlsCertFile": str(own.cert),
            "tlsPrivateKeyFile": str(own.key),
            "authentication": {
                "x509": {"clientCAFile": str(self._cluster.ca.cert)},
                "webhook": {"enabled": False},
            },
            "authorization": {"mode": "AlwaysAllow"},
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "localStorageCapacityIsolation": False,
            "evictionHard": {"memory.available": "1Mi"},
            "resolvConf": "",
            "volumePluginDir": f"{self._folder}/volume-plugins",
            "featureGates": {"KubeletInUserNamespace": True},
        }
        return self._write("kubelet.json", json.dumps(config))

    def is_ready(self) -> bool:
        return objects.is_ready(self._cluster.api.get(f"{objects.NODES}/{self.name}"))

    def wait_until_ready(self) -> None:
        self.process.mend()
        wait_for(self.is_ready, lambda: f"the kubelet: {self.process.output()[-3000:]}")
