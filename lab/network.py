"""Hosts as network namespaces on one bridge, with no route out."""

import contextlib
import random
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

from lab import LabError, programs, sandbox
from lab.process import Process
from lab.waiting import wait_for


def _ip(arguments: str, prefix: Sequence[str] = ()) -> None:
    subprocess.run([*prefix, programs.find("ip"), *arguments.split()], check=True, capture_output=True)


def free_port() -> int:
    # Parallel workers share the sandbox, and the kernel could give them the same port.
    while sandbox.is_inside():
        with contextlib.suppress(FileExistsError):
            port = random.randrange(11000, 30000)
            (sandbox.SCRATCH / f"port-{port}").touch(exist_ok=False)
            return port
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


class Network:
    """One bridge and everything on it. The caller's own namespace is on it too, at `ip`."""

    def __init__(self) -> None:
        if not sandbox.is_inside():
            raise programs.MissingProgram("the lab runs only inside `python -m lab run`, as in `make test`")
        self.number = self._claim_bridge()
        self.bridge = f"lab{self.number}"
        self.ip = f"198.18.{self.number}.1"
        self.folder = Path(tempfile.mkdtemp(prefix=f"{self.bridge}-"))
        self.hosts: dict[str, Host] = {}
        self._processes: list[Process] = []
        # A bridge without its own address takes a port's, and changes it as hosts come and go.
        _ip(f"link set {self.bridge} address 02:00:00:00:{self.number:02x}:01 up")
        _ip(f"addr add {self.ip}/24 dev {self.bridge}")

    @staticmethod
    def _claim_bridge() -> int:
        """Parallel test workers share the sandbox; creating the bridge is the lock on its subnet."""
        for number in range(250):
            try:
                _ip(f"link add lab{number} type bridge")
            except subprocess.CalledProcessError as error:
                if b"exists" not in error.stderr:
                    raise LabError(f"cannot make a bridge: {error.stderr.decode()}") from None
            else:
                return number
        raise LabError("all of the lab's subnets are taken")

    def host(self, name: str) -> "Host":
        if name not in self.hosts:
            self.hosts[name] = Host(self, name, 11 + len(self.hosts))
        return self.hosts[name]

    def start(self, name: str, command: Sequence[object], env: Mapping[str, str] | None = None) -> Process:
        """Run a process beside the caller, on none of the hosts."""
        process = Process(command, self.folder / f"{name}-{len(self._processes)}.log", env)
        self._processes.append(process)
        return process

    def route(self, subnet: str, host: "Host") -> None:
        _ip(f"route add {subnet} via {host.ip}")

    def write(self, name: str, text: str) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def close(self) -> None:
        # The bridge stays, so that its subnet is not used again while old packets and links linger.
        for process in reversed(self._processes):
            process.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Host:
    def __init__(self, network: Network, name: str, number: int, first_id: int | None = None) -> None:
        """With `first_id`, its namespaces belong to a user namespace whose root is that user."""
        self.network = network
        self.name = name
        self.ip = f"198.18.{network.number}.{number}"
        self._link = f"v{network.number}-{number}"
        self.connected = True
        hold = f"import os, socket; socket.sethostname({name!r}); os.execlp('sleep', 'sleep', 'infinity')"
        user = ["--user", "--keep-caps"] if first_id else []
        holder = network.start(name, ["unshare", *user, "--net", "--uts", sys.executable, "-Sc", hold])
        wait_for(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n", name, step=0.02)
        for table in ("uid_map", "gid_map") if first_id else ():
            Path(f"/proc/{holder.pid}/{table}").write_text(f"0 {first_id} 65536")
        self.enter = ["nsenter", f"--target={holder.pid}", "--net", "--uts"]
        _ip(f"link add {self._link} type veth peer name eth0 netns {holder.pid}")
        _ip(f"link set {self._link} master {network.bridge} up")
        for arguments in (
            "link set lo up",
            f"addr add {self.ip}/24 dev eth0",
            "link set eth0 up",
            # Kubernetes wants a default route to pick its address; this one leads nowhere.
            f"route add default via {network.ip}",
        ):
            _ip(arguments, self.enter)

    def start(self, name: str, command: Sequence[object], env: Mapping[str, str] | None = None) -> Process:
        return self.network.start(f"{self.name}-{name}", [*self.enter, *command], env)

    def cut_off(self) -> None:
        """Unplug it from the bridge: its packets vanish, and nobody gets a reset."""
        _ip(f"link set {self._link} nomaster")
        self.connected = False

    def reconnect(self) -> None:
        _ip(f"link set {self._link} master {self.network.bridge}")
        self.connected = True

    def block(self, other: "Host") -> None:
        """Drop what this host sends to one other, as a firewall would."""
        _ip(f"route add blackhole {other.ip}", self.enter)

    @contextlib.contextmanager
    def firewall(self, *ports: int, sender: str = "0.0.0.0/0") -> Iterator[None]:
        """Drop the packets that come to these ports of this host."""
        nft, table = [*self.enter, programs.find("nft")], f"ip ports{ports[0]}"
        rule = f"ip saddr {sender} tcp dport {{ {', '.join(map(str, ports))} }} drop"
        chain = f"chain input {{ type filter hook input priority 0; {rule}; }}"
        subprocess.run([*nft, f"table {table} {{ {chain}; }}"], check=True)
        try:
            yield
        finally:
            subprocess.run([*nft, f"delete table {table}"], check=True)

    def unblock(self, other: "Host") -> None:
        _ip(f"route del blackhole {other.ip}", self.enter)
