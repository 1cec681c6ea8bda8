"""Fails if a function of the program has too many branches. radon also counts `and` and `or`."""

import sys

from radon.complexity import cc_visit

from lab import ROOT

LIMIT = 12


def too_complex() -> list[str]:
    return [
        f"{path.relative_to(ROOT)}:{block.lineno}: {block.name} has a complexity of {block.complexity}"
        for path in sorted((ROOT / "exporter").rglob("*.py"))
        for block in cc_visit(path.read_text())
        if block.complexity > LIMIT
    ]


if __name__ == "__main__":
    sys.exit("\n".join(too_complex()) or None)
