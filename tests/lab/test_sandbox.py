import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from lab import ROOT, programs, sandbox
from lab.network import Network
from lab.waiting import wait_for

TWO_HOSTS = """
import time
from lab.network import Network
network = Network()
network.host("one"), network.host("two")
print("up", flush=True)
time.sleep(300)
"""


def test_the_machines_bus_and_kernel_settings_are_out_of_reach():
    with Network():
        assert not Path("/run/dbus").exists()
        assert not Path("/run/systemd/private").exists()
        assert "lab.sandbox" in psutil.Process(1).cmdline()
        mounts = [each for each in psutil.disk_partitions(all=True) if each.mountpoint == "/proc/sys"]
        assert mounts[-1].opts.startswith("ro")
        routes = subprocess.check_output([programs.find("ip"), "route"], text=True)
        assert all(
            line.startswith(("198.18.", "198.19.")) and " dev lab" in line for line in routes.splitlines()
        )


def test_killing_the_lab_leaves_no_process():
    with Network():
        command = [sys.executable, "-m", "lab", "run", sys.executable, "-c", TWO_HOSTS]
        with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as outer:
            assert outer.stdout.readline() == "up\n"
            inside = psutil.Process(outer.pid).children(recursive=True)
            assert [each.name() for each in inside].count("sleep") == 2
            outer.kill()
        wait_for(lambda: not any(each.is_running() for each in inside), "the lab's processes to end")


def test_without_namespaces_it_says_why_and_what_to_do(monkeypatch, tmp_path):
    for name, script in (("unshare", "echo 'Operation not permitted' >&2; exit 1"), ("setpriv", "")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(Exception, match=r"Operation not permitted.*allow user namespaces.*make unit"):
        sandbox.run(["true"])
