"""What Prometheus spends on the alert rules of a fleet, beside the 0.1.0 file."""

import json
import re
import shutil
import statistics
import subprocess
import time
from pathlib import Path

import httpx

from benchmarks.measuring import Row
from lab import RELEASED, RULES, programs
from lab.monitoring import Prometheus
from lab.network import Network

FILES = (RULES, RELEASED / "chart" / "files" / "kubevitals.rules.yaml")
HISTORY_SECONDS = 3600  # as far back as a page's hold reads
STEP_SECONDS = 30


def _history(network: Network, source: Prometheus) -> Path:
    """Storage in which each series that a rule reads has had its present value for an hour."""
    names = {name for file in FILES for name in re.findall(r"kubevitals_\w+", file.read_text())}
    samples, storage, now = network.folder / "history.txt", network.folder / "history", int(time.time())
    with samples.open("w") as out:
        for name in names:
            for series in source.query(name):
                labels = ",".join(
                    f"{key}={json.dumps(value)}"
                    for key, value in series["metric"].items()
                    if key != "__name__"
                )
                times = range(now - HISTORY_SECONDS, now, STEP_SECONDS)
                out.writelines(f"{name}{{{labels}}} {series['value'][1]} {at}\n" for at in times)
        out.write("# EOF\n")
    backfill = ("tsdb", "create-blocks-from", "openmetrics")
    subprocess.run([programs.find("promtool"), *backfill, samples, storage], check=True, capture_output=True)
    return storage


def _seconds(engine: Prometheus) -> float:
    groups = httpx.get(f"{engine.url}/api/v1/rules", timeout=60).json()["data"]["groups"]
    return float(sum(group["evaluationTime"] for group in groups))


def measure(network: Network, source: Prometheus, discovery: str) -> Row:
    history = _history(network, source)
    engines = [
        Prometheus(
            network,
            [file],
            discovery=[discovery],
            seconds=STEP_SECONDS,
            storage=shutil.copytree(history, f"{history}-{number}"),
        )
        for number, file in enumerate(FILES)
    ]
    time.sleep(STEP_SECONDS)  # for the first evaluation, which reads from a cold disk
    rounds = []
    for _ in range(3):
        time.sleep(STEP_SECONDS)
        rounds.append(list(map(_seconds, engines)))
    clusters, nodes = (len(engines[0].query(f"kubevitals_{name}")) for name in ("build_info", "node_ready"))
    for engine in engines:
        engine.process.kill()
    new, old = map(statistics.median, zip(*rounds, strict=True))
    return Row(
        "Evaluating the rules, as a share of the 0.1.0 file's time",
        "1/3",
        f"{new / old:.2f} ({new:.2f} s against {old:.2f} s; {clusters} clusters, {nodes:,} nodes)",
        new / old < 1 / 3,
    )
