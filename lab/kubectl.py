"""Kubernetes' own answers."""

import subprocess

from lab import programs


def kubectl(*arguments: object, stdin: str | None = None) -> subprocess.CompletedProcess[str]:
    command = [programs.find("kubectl"), *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=90, check=False)


def get_cs(*flags: object) -> dict[str, str]:
    """`kubectl get cs` as name and status; empty if it fails."""
    rows = kubectl(*flags, "get", "cs", "--no-headers", "--request-timeout=25s").stdout.splitlines()
    return {row.split()[0]: row.split()[1] for row in rows}
