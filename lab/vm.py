"""A Debian machine under QEMU, with real systemd, a real kubelet, and the agent in its shipped unit."""

import json
import shutil
import socket
import subprocess
from pathlib import Path

from lab import CACHE, ROOT, LabError, packages, programs
from lab.api import Json
from lab.cluster import ALL_RIGHTS, Cluster
from lab.network import free_port

BASE = CACHE / "vm-root"
NODE = "vm"
_PACKAGES = "systemd-sysv,dbus,udev,linux-image-cloud-amd64,python3,iproute2"
_SHELL_PORT = 2323
_INSTALL = "[Install]\nWantedBy=multi-user.target\n"
_UNITS = {
    "containerd.service": f"[Service]\nExecStart=/usr/bin/containerd\n{_INSTALL}",
    "kubelet.service": "[Service]\nRestart=always\nTimeoutStopSec=10\n"
    f"ExecStart=/usr/bin/kubelet --config=/etc/kubelet.json --kubeconfig=/etc/kubelet.conf\n{_INSTALL}",
    # The test's way in. QEMU forwards it only from the sandbox's loopback.
    "shell.socket": f"[Socket]\nListenStream={_SHELL_PORT}\nAccept=yes\n{_INSTALL}",
    "shell@.service": "[Service]\nExecStart=/bin/sh\nStandardInput=socket\n",
}


def make_base() -> None:
    """Needs root and the network, so it comes before the sandbox."""
    if (mirror := programs.debian_mirror()) is None:
        raise LabError("the virtual machine is made from a Debian mirror, and this machine uses none")
    if not (BASE / "vmlinuz").exists() or (BASE / "debootstrap").exists():
        shutil.rmtree(BASE, ignore_errors=True)
        options = ["--variant=minbase", f"--include={_PACKAGES}", "bookworm", str(BASE), mirror]
        subprocess.run(["unshare", "--mount", programs.find("debootstrap"), *options], check=True)


class Machine:
    def __init__(self, cluster: Cluster, config: Json) -> None:
        self._cluster, self._root = cluster, cluster.network.folder / "vm"
        self._shell_port, agent_port = free_port(), free_port()
        self.agent_address = f"127.0.0.1:{agent_port}"
        subprocess.run(["cp", "-a", BASE, self._root], check=True)
        self._install_kubelet()
        self._install_agent(config)
        for name, text in _UNITS.items():
            self._write(f"etc/systemd/system/{name}", text)
        self._write("etc/hostname", NODE)
        self._write("etc/systemd/network/lab.network", "[Match]\nType=ether\n[Network]\nDHCP=ipv4\n")
        enabled = ["containerd", "kubelet", "shell.socket", "systemd-networkd", "kubevitals-agent"]
        subprocess.run(["systemctl", f"--root={self._root}", "enable", *enabled], check=True)
        disk = cluster.network.folder / "vm.img"
        subprocess.run([programs.find("mke2fs"), "-qt", "ext4", "-d", self._root, disk, "3G"], check=True)
        forwards = (
            f"hostfwd=tcp:127.0.0.1:{self._shell_port}-:{_SHELL_PORT},hostfwd=tcp:{self.agent_address}-:10371"
        )
        command = [
            programs.find("qemu-system-x86_64"),
            *("-accel", "tcg", "-cpu", "max", "-m", "1536", "-nographic", "-monitor", "none"),
            *("-kernel", BASE / "vmlinuz", "-initrd", BASE / "initrd.img"),
            *("-append", "root=/dev/vda rw console=ttyS0", "-drive", f"file={disk},format=raw,if=virtio"),
            *("-nic", f"user,model=virtio-net-pci,{forwards}"),
        ]
        self.process = cluster.network.start("qemu", command)

    def _write(self, name: str, text: str) -> Path:
        return self._cluster.network.write(f"vm/{name}", text)

    def _write_kubeconfig(self, name: str, user: str, group: str) -> None:
        cluster = self._cluster
        identity = cluster.ca.issue(user, group=group)
        for path in (cluster.ca.cert, identity.cert, identity.key):
            # The guest's /run is empty at boot, so the files move.
            self._write(f"etc/pki/{path.name}", path.read_text())
        self._write(
            name,
            cluster.kubeconfig_for(identity).read_text().replace(str(cluster.ca.cert.parent), "/etc/pki"),
        )

    def _install_kubelet(self) -> None:
        for program in (programs.find("kubelet", self._cluster.shape.version), programs.find("containerd")):
            shutil.copy(program, self._root / "usr/bin")
        network = {"cniVersion": "0.3.1", "name": "lab", "plugins": [{"type": "loopback"}]}
        self._write("etc/cni/net.d/lab.conflist", json.dumps(network))
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "cgroupDriver": "systemd",
            "makeIPTablesUtilChains": False,
            "resolvConf": "",
        }
        self._write("etc/kubelet.json", json.dumps(config))
        self._write_kubeconfig("etc/kubelet.conf", f"system:node:{NODE}", "system:nodes")

    def _install_agent(self, config: Json) -> None:
        """As docs/installing.md says, with the packages that were installed outside."""
        (site,) = packages.bin_folder("wheel").parent.glob("lib/*/site-packages")
        if not (BASE / "usr/bin" / site.parent.name).exists():
            raise programs.MissingProgram(
                f"the guest has no {site.parent.name}; use `make PYTHON=python3.11`"
            )
        shutil.copytree(site, self._root / "opt/kubevitals/lib" / site.parent.name / "site-packages")
        self._write("opt/kubevitals/pyvenv.cfg", "home = /usr/bin\n")
        script = (packages.bin_folder("wheel") / "kubevitals").read_text().partition("\n")[2]
        self._write("opt/kubevitals/bin/kubevitals", f"#!/opt/kubevitals/bin/python\n{script}").chmod(0o755)
        (self._root / "opt/kubevitals/bin/python").symlink_to("/usr/bin/python3")
        shutil.copy(ROOT / "deploy/systemd/kubevitals-agent.service", self._root / "etc/systemd/system")
        self._cluster.grant("agent", ALL_RIGHTS)
        self._write_kubeconfig("etc/kubevitals/kubeconfig", "agent", "lab")
        self._write("etc/kubevitals/config.yaml", json.dumps(config))
        flags = "--kubeconfig=/etc/kubevitals/kubeconfig --config.file=/etc/kubevitals/config.yaml"
        self._write("etc/default/kubevitals-agent", f"KUBEVITALS_ARGS={flags}\n")

    def run(self, script: str) -> str:
        """In the guest, as root. Raises OSError while it is down."""
        with socket.create_connection(("127.0.0.1", self._shell_port), timeout=60) as connection:
            connection.sendall(f"{script}\nexit\n".encode())
            return connection.makefile().read().strip()
