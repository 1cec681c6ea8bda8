"""Finds the real programs that the lab runs, and fetches them into the checkout's cache."""

import asyncio
import contextlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path

from lab import CACHE, LabError

KUBERNETES = {"1.21": "1.21.2", "1.32": "1.32.2", "1.34": "1.34.3"}
CONDA = {
    "tools": ["kubernetes-client=1.34.3", "kubernetes-helm=3", "actionlint", "openssh"],
    "etcd-3.4": ["etcd=3.4.16"],
    "pods": ["cni-plugins", "coredns"],
    "python": ["python=3.13"],  # the Dockerfile's version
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
    "runc": "runc",
    "nft": "nftables",
}
# Later Debian suites, whose Go programs run on any Debian or Ubuntu: folder in the cache -> suite, packages.
LATER = {
    "etcd-3.5": ("trixie", ["etcd-server", "etcd-client"]),
    "victoria-metrics": ("trixie", ["victoria-metrics"]),
    "newest": ("sid", ["etcd-server", "prometheus", "promtool"]),
}
NOT_FETCHED = ("chromium", "systemd-analyze", "debootstrap", "qemu-system-x86_64", "mke2fs")
UNPACKED = CACHE / "debian"
DBUSMOCK = CACHE / "dbusmock"


class MissingProgram(LabError):
    """A program is neither in the cache nor on the machine."""


def search_path() -> str:
    """The pinned programs first, then the machine's, then those unpacked from its packages."""
    unpacked = [UNPACKED / folder for folder in ("usr/bin", "usr/sbin", "bin", "sbin")]
    pinned = [CACHE / folder / "bin" for folder in ("tools", "etcd-3.5", "etcd-3.4")]
    folders = [*pinned, os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin", *unpacked]
    return os.pathsep.join(map(str, folders))


def library_path() -> str:
    """Where the unpacked programs' shared libraries are."""
    triplet = sysconfig.get_config_var("MULTIARCH")
    return os.pathsep.join(str(UNPACKED / folder / triplet) for folder in ("usr/lib", "lib"))


def find(program: str, bundle: str | None = None) -> str:
    """The full path of a program; from one key of CONDA or LATER, if that is given."""
    path = shutil.which(program, path=str(CACHE / bundle / "bin") if bundle else search_path())
    if path is None:
        remedy = "install it with your package manager" if program in NOT_FETCHED else "run `make programs`"
        raise MissingProgram(f"{program} is missing: {remedy}")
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
            shutil.rmtree(CACHE / name, ignore_errors=True)
            asyncio.run(_install_conda(name, specs))
            stamp.write_text(str(specs))
    if not DBUSMOCK.exists():
        install = ["-m", "pip", "install", "--no-deps", f"--target={DBUSMOCK}", "python-dbusmock==0.38.1"]
        subprocess.run([sys.executable, *install], check=True)
    missing = {package for name, package in DEBIAN.items() if not shutil.which(name, path=search_path())}
    if missing:
        _unpack_debian(sorted(missing))
    for name, (suite, packages) in LATER.items():
        if not (CACHE / name / "bin").exists():
            _unpack_from_suite(CACHE / name, suite, packages)


async def _install_conda(name: str, specs: list[str]) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=CACHE / name, show_progress=True)


@contextlib.contextmanager
def _private_apt(folder: Path, *options: str) -> Iterator[list[str]]:
    """An apt-get with its own lists. What it downloads is unpacked into `folder`, which needs no root."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("lists/partial").mkdir(parents=True)
        settings = (f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "APT::Sandbox::User=root")
        yield ["apt-get", "--quiet", *(f"--option={each}" for each in (*settings, *options))]
        for archive in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, folder], check=True)


def _unpack_debian(packages: list[str]) -> None:
    """Unpacking, unlike installing, starts no service on this machine."""
    if not shutil.which("apt-get"):
        print(f"Install {', '.join(packages)} with your package manager; tests that need them are skipped.")
        return
    print(f"Fetching {', '.join(packages)} with apt-get download", flush=True)
    with _private_apt(UNPACKED) as apt:
        subprocess.run([*apt, "update"], check=True)
        simulation = [*apt, "--simulate", "--no-install-recommends", "install", *packages]
        plan = subprocess.run(simulation, check=True, capture_output=True, text=True).stdout
        needed = {*packages, *re.findall(r"^Inst (\S+) \(", plan, re.MULTILINE)}
        subprocess.run([*apt, "download", *needed], check=True)


def debian_mirror() -> str | None:
    """The mirror that this machine uses, if it runs Debian."""
    if not shutil.which("apt-get"):
        return None
    command = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    found = subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()
    return next((uri for uri in found if uri.endswith("/debian/")), None)


def _unpack_from_suite(folder: Path, suite: str, packages: list[str]) -> None:
    if (mirror := debian_mirror()) is None:
        print(f"{', '.join(packages)} come from a Debian mirror; tests that need them are skipped.")
        return
    print(f"Fetching {', '.join(packages)} from Debian {suite}", flush=True)
    with tempfile.NamedTemporaryFile("w", suffix=".list") as sources:
        sources.write(
            f"deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} {suite} main\n"
        )
        sources.flush()
        options = (
            f"Dir::Etc::SourceList={sources.name}",
            "Dir::Etc::SourceParts=-",
            "Dir::State::Status=/dev/null",
        )
        with _private_apt(folder, *options) as apt:
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", *packages], check=True)
    (folder / "bin").symlink_to("usr/bin")
