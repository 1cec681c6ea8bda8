"""50,000 nodes, and 20,000 pending pods, which is more than the lab's real apiserver can hold."""

import json
import sys

import httpx

from benchmarks.measuring import Row, cpu_seconds, memory_mib
from lab.exporter import Exporter
from lab.network import Network, free_port
from lab.waiting import wait_for


def _cost(count: int, pods: int = 0) -> tuple[float, float]:
    with Network() as network:
        port = free_port()
        network.start("apiserver", [sys.executable, "-m", "lab.fake_apiserver", port, count, pods])
        wait_for(lambda: httpx.get(f"http://127.0.0.1:{port}/readyz").is_success)
        document = {
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        }
        exporter = Exporter(network, f"--kubeconfig={network.write('kubeconfig', json.dumps(document))}")
        exporter.until(lambda status: status.document["nodes"].get("total") == count, 300)
        if pods:
            exporter.until(lambda status: f"{pods - 1} more" in status["kube-scheduler"].get("message", ""))
        exporter.get("/metrics").raise_for_status()
        return cpu_seconds(exporter.process), memory_mib(exporter.process)


def measure() -> list[Row]:
    (small_cpu, small_memory), (cpu, memory) = _cost(5000), _cost(50_000)
    with_pods = _cost(5000, 20_000)[1]
    ratios = cpu / small_cpu, memory / small_memory
    result = f"{ratios[0]:.1f} times ({cpu:.1f} s), {ratios[1]:.1f} times ({memory:.0f} MiB)"
    return [
        Row(
            "From 5,000 to 50,000 nodes on a stand-in: CPU to the first scrape, peak memory",
            "10 times",
            result,
            max(ratios) <= 10,
        ),
        Row(
            "Peak memory with 5,000 nodes and 20,000 pending pods",
            "128 MiB",
            f"{with_pods:.0f} MiB",
            with_pods <= 128,
        ),
    ]
