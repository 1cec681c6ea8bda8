"""Finds the real programs that the lab runs, and fetches them into the checkout's cache."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile

from lab import CACHE, LabError

KUBERNETES = {"1.21": "1.21.2", "1.32": "1.32.2", "1.34": "1.34.3"}
CONDA = {
    "tools": ["etcd=3.4.16", "kubernetes-client=1.34.3", "kubernetes-helm=3", "actionlint", "openssh"],
    # python-dbusmock needs these compiled bindings, so it gets a Python of its own.
    "dbus": ["python=3.11", "dbus", "dbus-python", "pygobject"],
    **{
        minor: [f"kubernetes-server={release}", f"kubernetes-node={release}"]
        for minor, release in KUBERNETES.items()
    },
}
# Program -> the Debian package that holds it, for those that conda-forge lacks.
DEBIAN = {
    "ip": "iproute2",
    "prometheus": "prometheus",
    "promtool": "prometheus",
    "prometheus-alertmanager": "prometheus-alertmanager",
    "prometheus-blackbox-exporter": "prometheus-blackbox-exporter",
    "containerd": "containerd",
    "faketime": "faketime",
}
UNPACKED = CACHE / "debian"
DBUSMOCK = CACHE / "dbusmock"


class MissingProgram(LabError):
    """A program is neither in the cache nor on the machine."""


def search_path() -> str:
    """Our pinned programs first, then the machine's, then those unpacked from its packages."""
    unpacked = [UNPACKED / folder for folder in ("usr/bin", "usr/sbin", "bin", "sbin")]
    folders = [CACHE / "tools/bin", os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin", *unpacked]
    return os.pathsep.join(map(str, folders))


def library_path() -> str:
    """Where the unpacked programs' shared libraries are."""
    triplet = sysconfig.get_config_var("MULTIARCH")
    return os.pathsep.join(str(UNPACKED / folder / triplet) for folder in ("usr/lib", "lib"))


def find(program: str, bundle: str | None = None) -> str:
    """The full path of a program; from one key of CONDA, such as a Kubernetes release, if that is given."""
    path = shutil.which(program, path=str(CACHE / bundle / "bin") if bundle else search_path())
    if path is None:
        raise MissingProgram(f"{program} is missing: run `make programs`, or install it on PATH")
    return path


def with_its_data(program: str) -> list[str]:
    """The command for a program that reads /usr/share, where an unpacked one has put nothing."""
    path = find(program)
    if not path.startswith(f"{UNPACKED}/"):
        return [path]
    script = 'mount --bind "$0" /usr/share && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, str(UNPACKED / "usr/share"), path]


def fetch() -> None:
    """Download whatever is missing. Nothing is installed outside the checkout."""
    CACHE.mkdir(exist_ok=True)
    for name, specs in CONDA.items():
        stamp = CACHE / name / ".fetched"
        if not stamp.exists() or stamp.read_text() != str(specs):
            print(f"Fetching {', '.join(specs)} from conda-forge", flush=True)
            asyncio.run(_install_conda(name, specs))
            stamp.write_text(str(specs))
    if not DBUSMOCK.exists():
        install = ["-m", "pip", "install", "--no-deps", f"--target={DBUSMOCK}", "python-dbusmock==0.38.1"]
        subprocess.run([sys.executable, *install], check=True)
    missing = {package for name, package in DEBIAN.items() if not shutil.which(name, path=search_path())}
    if missing:
        _unpack_debian(sorted(missing))


async def _install_conda(name: str, specs: list[str]) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=CACHE / name, show_progress=True)


def _unpack_debian(packages: list[str]) -> None:
    """Unpacking needs no root and, unlike installing, starts no service on this machine."""
    if not shutil.which("apt-get"):
        print(f"Install {', '.join(packages)} with your package manager; tests that need them are skipped.")
        return
    print(f"Fetching {', '.join(packages)} with apt-get download", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.makedirs(f"{scratch}/lists/partial")  # noqa: PTH103
        apt = ["apt-get", "-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
        apt += ["-o", "APT::Sandbox::User=root"]
        subprocess.run([*apt, "update"], check=True)
        simulation = [*apt, "--simulate", "--no-install-recommends", "install", *packages]
        plan = subprocess.run(simulation, check=True, capture_output=True, text=True).stdout
        needed = {*packages, *re.findall(r"^Inst (\S+) \(", plan, re.MULTILINE)}
        subprocess.run([*apt, "download", *needed], check=True, cwd=scratch)
        for archive in os.scandir(scratch):
            if archive.name.endswith(".deb"):
                subprocess.run(["dpkg-deb", "--extract", archive.path, UNPACKED], check=True)
