"""A real etcd cluster with mutual TLS."""

import json
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from lab import programs
from lab.network import Host
from lab.pki import Authority, Identity
from lab.process import Process
from lab.waiting import wait_for


class Etcd:
    def __init__(
        self,
        name: str,
        hosts: Sequence[Host],
        port: int,
        ca: Authority,
        client: Identity,
        quota: int,
        bundle: str | None = None,
        flags: Sequence[str] = (),
    ) -> None:
        self.name, self.port = name, port
        self._bundle, self._flags = bundle, flags
        self._ca, self._client, self._quota = ca, client, quota
        self.hosts = {host.name: host for host in hosts}
        self.members: dict[str, Process] = {}
        for host in hosts:
            self._start(host, "new")

    def url(self, host: Host) -> str:
        return f"https://{host.ip}:{self.port}"

    @property
    def urls(self) -> list[str]:
        return [self.url(host) for host in self.hosts.values()]

    def _peer_url(self, host: Host) -> str:
        return f"https://{host.ip}:{self.port + 1}"

    def _start(self, host: Host, state: str) -> None:
        own = self._ca.issue(f"{self.name}-{host.name}", host.ip, "127.0.0.1")
        peers = ",".join(f"{name}={self._peer_url(peer)}" for name, peer in self.hosts.items())
        command = [
            programs.find("etcd", self._bundle),
            f"--name={host.name}",
            f"--data-dir={host.network.folder}/{self.name}-{host.name}",
            f"--listen-client-urls=https://127.0.0.1:{self.port},{self.url(host)}",
            f"--advertise-client-urls={self.url(host)}",
            f"--listen-peer-urls={self._peer_url(host)}",
            f"--initial-advertise-peer-urls={self._peer_url(host)}",
            f"--initial-cluster={peers}",
            f"--initial-cluster-state={state}",
            f"--quota-backend-bytes={self._quota}",
            *self._flags,
        ]
        for side in ("", "peer-"):
            command += [f"--{side}cert-file={own.cert}", f"--{side}key-file={own.key}"]
            command += [f"--{side}trusted-ca-file={self._ca.cert}", f"--{side}client-cert-auth"]
        self.members[host.name] = host.start(self.name, command)

    def ctl(self, *arguments: str, stdin: bytes = b"", only: str = "") -> subprocess.CompletedProcess[bytes]:
        live = [
            self.url(host)
            for name, host in self.hosts.items()
            if host.connected and self.members[name].running and only in ("", name)
        ]
        tls = [f"--cacert={self._ca.cert}", f"--cert={self._client.cert}", f"--key={self._client.key}"]
        command = [programs.find("etcdctl"), f"--endpoints={','.join(live)}", *tls, *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, check=False)

    def _insist(self, *arguments: str) -> bytes:
        """etcd refuses changes of membership until its members have been in touch for a while."""
        return wait_for(lambda: self.ctl(*arguments).stdout, f"etcdctl {' '.join(arguments)}")

    def wait_until_up(self) -> None:
        self._insist("get", "/", "--write-out=json")

    def add(self, host: Host, *, learner: bool = False) -> None:
        self._insist(
            "member", "add", host.name, f"--peer-urls={self._peer_url(host)}", f"--learner={learner}"
        )
        self.hosts[host.name] = host
        self._start(host, "existing")

    def remove(self, name: str) -> None:
        self.members.pop(name).kill()
        del self.hosts[name]
        members = json.loads(self._insist("member", "list", "--write-out=json"))["members"]
        self._insist("member", "remove", next(f"{m['ID']:x}" for m in members if m.get("name") == name))

    def snapshot(self, name: str = "snapshot") -> Path:
        host = next(iter(self.hosts.values()))
        path = host.network.folder / f"{self.name}.{name}"
        wait_for(lambda: self.ctl("snapshot", "save", str(path), only=host.name).stdout, "a snapshot")
        return path

    def restore(self, snapshot: Path, **others: Path) -> None:
        """Put the store back to a snapshot. `others` gives some members another one."""
        peers = ",".join(f"{name}={self._peer_url(peer)}" for name, peer in self.hosts.items())
        for name, host in self.hosts.items():
            data = host.network.folder / f"{self.name}-{name}"
            self.members[name].kill()
            shutil.rmtree(data)
            command = [programs.find("etcdctl"), "snapshot", "restore", str(others.get(name, snapshot))]
            flags = [f"--name={name}", f"--data-dir={data}", f"--initial-cluster={peers}"]
            subprocess.run(
                [*command, *flags, f"--initial-advertise-peer-urls={self._peer_url(host)}"],
                check=True,
                capture_output=True,
            )
        for member in self.members.values():
            member.mend()
        self.wait_until_up()

    def follower(self) -> Host:
        statuses = json.loads(self._insist("endpoint", "status", "--write-out=json"))
        urls = [
            each["Endpoint"]
            for each in statuses
            if each["Status"]["header"]["member_id"] != each["Status"]["leader"]
        ]
        return next(host for host in self.hosts.values() if self.url(host) in urls)

    def fill(self) -> None:
        """Write until the quota is passed and etcd raises NOSPACE."""
        wait_for(
            lambda: b"space exceeded" in self.ctl("put", "/filler", stdin=b"x" * 1_400_000).stderr,
            "the quota to be passed",
            step=0,
        )

    def make_room(self) -> None:
        revision = json.loads(self._insist("del", "/filler", "--write-out=json"))["header"]["revision"]
        self._insist("compact", "--physical", str(revision))
        self._insist("defrag")
        self._insist("alarm", "disarm")
