"""A private D-Bus with a mock of systemd and logind on it. A reboot only ever reaches this mock.

A real `systemd --user` needs to make cgroups, which the lab keeps read-only.
"""

import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

from lab import programs
from lab.network import Network
from lab.waiting import wait_for

_BUS_CONFIG = """<busconfig><listen>{address}</listen><auth>EXTERNAL</auth><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


class MockSystemd:
    def __init__(self, network: Network, restart: Callable[[], object] = lambda: None) -> None:
        folder = self.folder = Path(tempfile.mkdtemp(dir=network.folder))
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={folder}/system_bus_socket"}
        self.job_result = "done"
        self._restart = restart
        self._calls, self._refusal = folder / "calls", folder / "refuse-reboot"
        self._calls.touch()
        (folder / "bus.conf").write_text(_BUS_CONFIG.format(address=self.env["DBUS_SYSTEM_BUS_ADDRESS"]))
        self._bus = network.start(
            "dbus", [programs.find("dbus-daemon", "dbus"), f"--config-file={folder}/bus.conf"]
        )
        wait_for((folder / "system_bus_socket").exists, self._bus.output, step=0.02)
        parameters = json.dumps({"calls": str(self._calls), "refusal": str(self._refusal)})
        template = Path(__file__).with_name("systemd_template.py")
        command = [
            programs.find("python", "dbus"),
            "-m",
            "dbusmock",
            "--system",
            "-t",
            template,
            "-p",
            parameters,
        ]
        self._mock = network.start("dbusmock", command, {**self.env, "PYTHONPATH": str(programs.DBUSMOCK)})
        wait_for(lambda: self.set_unit("active", started=1e-6), self._mock.output, step=0.05)
        threading.Thread(target=self._run_jobs, daemon=True).start()

    @property
    def calls(self) -> list[str]:
        return self._calls.read_text().splitlines()

    def set_unit(self, state: str, result: str = "success", started: float = 1e-6) -> bool:
        """`started` is on the monotonic clock."""
        return self._send(
            "LabSetUnit", f"string:{state}", f"string:{result}", f"uint64:{round(started * 1e6)}"
        )

    def refuse_reboots(self) -> None:
        self._refusal.touch()

    def close(self) -> None:
        self._mock.kill()
        self._bus.kill()

    def _send(self, method: str, *arguments: str) -> bool:
        command = [
            programs.find("dbus-send", "dbus"),
            f"--bus={self.env['DBUS_SYSTEM_BUS_ADDRESS']}",
            "--print-reply",
            "--dest=org.freedesktop.systemd1",
            "/org/freedesktop/systemd1",
            f"org.freedesktop.systemd1.Manager.{method}",
        ]
        return subprocess.run([*command, *arguments], capture_output=True, check=False).returncode == 0

    def _run_jobs(self) -> None:
        done = 0
        while self._mock.running:
            if sum(call.startswith("restart") for call in self.calls) > done:
                done += 1
                self._restart()
                self.set_unit("active", started=time.monotonic())
                self._send("LabEndJob", f"string:{self.job_result}")
            time.sleep(0.05)
