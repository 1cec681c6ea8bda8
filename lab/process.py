"""A lab process that can be killed, frozen and started again."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil


class Process:
    def __init__(self, command: Sequence[object], log: Path, env: Mapping[str, str] | None = None) -> None:
        self.command = [str(word) for word in command]
        self.log = log
        self._env = {**os.environ, **(env or {})}
        self._popen = self._spawn()

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as log:
            return subprocess.Popen(
                self.command,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def pid(self) -> int:
        return self._popen.pid

    @property
    def running(self) -> bool:
        return self._popen.poll() is None

    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def send(self, number: signal.Signals) -> None:
        """Signal the process and its descendants: sshd serves each tunnel from a child."""
        if self.running:
            with contextlib.suppress(psutil.NoSuchProcess):
                parent = psutil.Process(self.pid)
                for process in (parent, *parent.children(recursive=True)):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.send_signal(number)

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self._popen.wait()

    def terminate(self) -> int:
        """Ask it to stop, and return its exit status."""
        self._popen.terminate()
        return self._popen.wait(60)

    def freeze(self) -> None:
        self.send(signal.SIGSTOP)

    def mend(self) -> None:
        """Thaw it if it is frozen, start it if it is dead."""
        if self.running:
            self.send(signal.SIGCONT)
        else:
            self._popen = self._spawn()
