"""Writes every generated file: `make generate`. A test fails while one is out of date."""

import re
from collections.abc import Mapping
from pathlib import Path

from lab import ROOT
from tools.dashboards import dashboards
from tools.reference import sections

_MARKED = re.compile(r"(<!-- generated: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(text: str, contents: Mapping[str, str]) -> str:
    """Replaces what stands between a known marker and its end."""
    return _MARKED.sub(lambda m: f"{m[1]}{contents[m[2]]}\n{m[3]}" if m[2] in contents else m[0], text)


def generated() -> dict[Path, str]:
    files = {ROOT / "dashboards" / name: text for name, text in dashboards().items()}
    reference = sections()
    return files | {page: fill(page.read_text(), reference) for page in (ROOT / "docs").glob("*.md")}


if __name__ == "__main__":
    for path, content in generated().items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
