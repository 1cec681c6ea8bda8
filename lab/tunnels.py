"""The two kinds of tunnel from the apiservers to the nodes."""

import json
import subprocess

from lab import programs, standins
from lab.network import Host, Network
from lab.pki import Authority
from lab.process import Process

PROXY_PORT = 8131


class EgressProxy:
    """An HTTP CONNECT proxy on a host of its own, named by the apiservers' egress selector."""

    def __init__(self, network: Network) -> None:
        self.host = network.host("proxy")
        ca = Authority(network.folder / "proxy-pki")
        own, client = ca.issue("proxy", self.host.ip), ca.issue("client")
        address = f"{self.host.ip}:{PROXY_PORT}"
        self.process = self.host.start("proxy", standins.command("connect_proxy", address, own.cert, own.key))
        self.processes = [self.process]
        tls = {"caBundle": str(ca.cert), "clientCert": str(client.cert), "clientKey": str(client.key)}
        connection = {
            "proxyProtocol": "HTTPConnect",
            "transport": {"tcp": {"url": f"https://{address}", "tlsConfig": tls}},
        }
        selector = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": connection}],
        }
        self.apiserver_flags = [
            f"--egress-selector-config-file={network.write('egress.json', json.dumps(selector))}"
        ]


class SshTunnel:
    """The key of a 1.21 apiserver's tunneler, and real sshds that accept it."""

    USER = "tunneler"  # no account of the machine's, which could be locked

    def __init__(self, network: Network) -> None:
        self._network = network
        self.processes: list[Process] = []
        self._key, self._host_key = network.folder / "ssh-key", network.folder / "ssh-host-key"
        for path in (self._key, self._host_key):
            keygen = [
                programs.find("ssh-keygen"),
                "-q",
                "-t",
                "ecdsa",
                "-m",
                "PEM",
                "-N",
                "",
                "-f",
                str(path),
            ]
            subprocess.run(keygen, check=True)
        self.apiserver_flags = [f"--ssh-user={self.USER}", f"--ssh-keyfile={self._key}"]

    def start_sshd(self, host: Host) -> Process:
        """As a plain user in a user namespace: as root, sshd wants more users than a rootless lab has."""
        passwd = self._network.write("passwd", f"{self.USER}:*:65534:65534::/:/bin/sh\n")
        options = (
            f"HostKey={self._host_key}",
            f"AuthorizedKeysFile={self._key}.pub",
            "StrictModes=no",
            "PidFile=none",
        )
        script = (
            "echo 0 > /proc/sys/net/ipv4/ip_unprivileged_port_start && "
            f'mount --bind {passwd} /etc/passwd && exec unshare --map-user=65534 --map-group=65534 "$@"'
        )
        sshd = [programs.find("sshd"), "-De", "-f", "/dev/null", *(f"-o{each}" for each in options)]
        self.processes.append(host.start("sshd", ["unshare", "--mount", "sh", "-c", script, "sh", *sshd]))
        return self.processes[-1]
