"""Container images as tar files, made from packaged programs and the system libraries that they need."""

import hashlib
import io
import json
import platform
import re
import subprocess
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lab import CACHE, ROOT, LabError, packages, programs
from lab.api import Json

KUBEVITALS = "docker.io/library/kubevitals"
_NOT_NEEDED = re.compile(r"/(conda-meta|include|share|test|ensurepip|pip)$|\.a$")


def _libraries(binaries: Iterable[Path]) -> dict[str, Path]:
    """The ELF loader and the system's shared libraries, by their place in an image."""
    # The shell is there to name the loader, which ldd does not show for every program that needs it.
    listed = subprocess.run(["ldd", "/bin/sh", *binaries], capture_output=True, text=True, check=False).stdout
    found = {
        path.removeprefix(str(programs.UNPACKED)): Path(path) for path in re.findall(r"(/\S+) \(0x", listed)
    }
    return {place: path.resolve() for place, path in found.items() if not place.startswith(str(CACHE))}


def _add(archive: tarfile.TarFile, name: str, data: bytes, mode: int = 0o644) -> None:
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(data), mode
    archive.addfile(info, io.BytesIO(data))


def _for_everyone(info: tarfile.TarInfo) -> tarfile.TarInfo | None:
    info.uid = info.gid = 0
    info.mode |= 0o755
    return None if _NOT_NEEDED.search(info.name) else info


def write_image(path: Path, names: Sequence[str], files: Mapping[str, Path | str], config: Json) -> Path:
    """`files` maps a place in the image to a file, a folder or the text of a script."""
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as archive:
        for place, source in files.items():
            if isinstance(source, str):
                _add(archive, place.lstrip("/"), source.encode(), 0o755)
            else:
                archive.add(source, place.lstrip("/"), filter=_for_everyone)
    description = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/local/bin"], **config},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer.getbuffer()).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": list(names), "Layers": ["layer.tar"]}]
    with tarfile.open(path, "w") as image:
        _add(image, "layer.tar", layer.getvalue())
        _add(image, "config.json", json.dumps(description).encode())
        _add(image, "manifest.json", json.dumps(manifest).encode())
    return path


def of_programs(path: Path, name: str, paths: Sequence[str], *arguments: str) -> Path:
    """An image whose entry point is the first of these programs."""
    files = {f"/usr/local/bin/{Path(each).name}": Path(each).resolve() for each in paths}
    entry_point = [next(iter(files)), *arguments]
    return write_image(path, [name], files | _libraries(files.values()), {"Entrypoint": entry_point})


def of_kubevitals(path: Path) -> Path:
    """With the Dockerfile's Python version, user, environment and entry point. Its base cannot be pulled."""
    dockerfile = (ROOT / "Dockerfile").read_text()

    def line(instruction: str) -> str:
        return str(re.findall(rf"^{instruction}(.*)", dockerfile, re.MULTILINE)[-1].strip())

    python = Path(programs.find("python", "python")).resolve()
    if f"python:{python.name.removeprefix('python')}-" not in line("ARG BASE_IMAGE="):
        raise LabError(f"the Dockerfile's Python is no longer {python.name}; change it in lab/programs.py")
    site = packages.bin_folder("image").parent
    script = (site / "bin" / "kubevitals").read_text()
    files: dict[str, Path | str] = {
        **_libraries([python, *site.rglob("*.so")]),
        "/usr/local": python.parent.parent,
        f"/usr/local/lib/{python.name}/site-packages": site,
        "/opt/kubevitals/bin/kubevitals": f"#!/usr/local/bin/python3\n{script[script.index('import sys') :]}",
    }
    config = {
        "User": line("USER"),
        "Env": line("ENV").replace("$PATH", "/usr/local/bin").split(),
        "Entrypoint": json.loads(line("ENTRYPOINT")),
        "Cmd": json.loads(line("CMD")),
    }
    return write_image(path, [f"{KUBEVITALS}:{line('ARG VERSION=')}"], files, config)
