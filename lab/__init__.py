"""Real control planes in network namespaces, for the tests, the demo and the benchmarks."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / ".cache"
RULES = ROOT / "alerts" / "kubevitals.rules.yaml"


class LabError(Exception):
    """The lab cannot do what was asked; the message says why."""


RELEASED = ROOT / "tests" / "data" / "release-0.1.0"  # what the first release shipped
