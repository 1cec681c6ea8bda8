"""Shows a process the files that it would find in a pod."""

import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

from lab import LabError
from lab.cluster import PORTS, Cluster


def folder_of(cluster: Cluster, files: Mapping[str, str]) -> Path:
    folder = Path(tempfile.mkdtemp(dir=cluster.network.folder))
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def in_cluster(cluster: Cluster, token: str, namespace: str) -> tuple[dict[str, Path], dict[str, str]]:
    """The mounts and the environment of a pod with this service account token."""
    account = {"token": token, "ca.crt": cluster.ca.cert.read_text(), "namespace": namespace}
    env = {
        "KUBERNETES_SERVICE_HOST": cluster.host(cluster.shape.apiservers[0]).ip,
        "KUBERNETES_SERVICE_PORT": str(PORTS["kube-apiserver"]),
        "KUBECONFIG": "",
    }
    return {"/var/run/secrets/kubernetes.io/serviceaccount": folder_of(cluster, account)}, env


def with_mounts(mounts: Mapping[str, Path]) -> list[str]:
    """A prefix that shows a command these paths, and changes none of the machine's."""
    scratch = tempfile.mkdtemp()
    steps = [
        f"mkdir {scratch}/upper {scratch}/work 2>/dev/null || true",
        f"mount -t overlay overlay -o lowerdir=/etc,upperdir={scratch}/upper,workdir={scratch}/work /etc",
        "mount -t tmpfs tmpfs /var/lib",
    ]
    for target, source in mounts.items():
        if not target.startswith(("/etc/", "/var/lib/", "/var/run/", "/run/", "/proc/sys/")):
            raise LabError(f"cannot make {target} without touching this machine")
        place = shlex.quote(target)
        make = f"mkdir -p {place}" if source.is_dir() else f"mkdir -p $(dirname {place}) && touch {place}"
        steps += [
            f"[ -e {place} ] || {{ rm -f {place}; {make}; }}",
            f"mount --bind {shlex.quote(str(source))} {place}",
        ]
    return ["unshare", "--mount", "sh", "-ec", "\n".join([*steps, 'exec "$@"']), "sh"]
