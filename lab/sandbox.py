"""Runs a command in its own PID, mount and network namespaces.

Everything that the lab makes lives in them, so the kernel removes it all however the command ends.
They also hide this machine's network, init, system bus, kernel settings and kubeconfig.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from lab import LabError, programs

MARKER = "KUBEVITALS_LAB"
SCRATCH = Path("/run/lab")
ADVICE = (
    "Run it as root, or allow user namespaces (sysctl user.max_user_namespaces; on Ubuntu also "
    "kernel.apparmor_restrict_unprivileged_userns=0), or use a privileged container or a Linux VM. "
    "`make unit` runs the tests that need no lab."
)


def is_inside() -> bool:
    return os.environ.get(MARKER) == "1"


@contextlib.contextmanager
def boot_lock() -> Iterator[None]:
    """Starting a cluster takes every core; two at once would starve the tests that run beside them."""
    with (SCRATCH / "boot.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def run(command: list[str]) -> int:
    """Run the command inside a new sandbox and return its exit status."""
    unshare = _working_unshare()
    programs.find("ip")
    # Ctrl-C goes to the whole foreground group; the command inside decides when to stop.
    signal.signal(signal.SIGINT, lambda *_: None)
    init = [sys.executable, "-m", "lab.sandbox", *command]
    return subprocess.call(["setpriv", "--pdeathsig", "KILL", *unshare, *init], close_fds=False)


def _working_unshare() -> list[str]:
    if not (shutil.which("unshare") and shutil.which("setpriv")):
        raise LabError(f"The lab needs Linux, with unshare and setpriv from util-linux. {ADVICE}")
    plain = ["unshare", "--net", "--mount", "--uts", "--ipc", "--pid", "--kill-child", "--mount-proc"]
    for command in (plain, [*plain, "--user", "--map-root-user"]):
        trial = subprocess.run([*command, "true"], capture_output=True, text=True, check=False)
        if trial.returncode == 0:
            return command
    raise LabError(f"The lab cannot make namespaces here ({trial.stderr.strip()}). {ADVICE}")


def _seal() -> None:
    for arguments in (
        "-t tmpfs tmpfs /run",
        "--bind /proc/sys /proc/sys",
        # Network settings belong to the namespace, so they may stay writable.
        "--bind /proc/sys/net /proc/sys/net",
        "-o remount,bind,ro /proc/sys",
    ):
        subprocess.run(["mount", *arguments.split()], check=True)
    (SCRATCH / "home").mkdir(parents=True)
    for name in list(os.environ):
        if name.startswith(("KUBE", "DBUS_", "XDG_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update({MARKER: "1", "HOME": str(SCRATCH / "home"), "TMPDIR": str(SCRATCH)})
    if programs.UNPACKED.exists():
        os.environ["LD_LIBRARY_PATH"] = programs.library_path()
    subprocess.run([programs.find("ip"), "link", "set", "lo", "up"], check=True)


def _be_init(command: list[str]) -> int:
    """Reap orphans until the command ends; this exit then kills whatever is left."""
    _seal()
    signal.signal(signal.SIGINT, lambda *_: None)
    child = subprocess.Popen(command, close_fds=False)
    while True:
        pid, status = os.wait()
        if pid == child.pid:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_be_init(sys.argv[1:]))
