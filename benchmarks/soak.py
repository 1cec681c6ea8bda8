"""Half an hour in which pods and nodes keep being replaced by ones with new names and addresses."""

import itertools
import os
import statistics
import time

import psutil

from benchmarks.measuring import Row, every, memory_mib
from lab import objects
from lab.cluster import Cluster, minimal
from lab.exporter import Exporter

MINUTES = float(os.environ.get("SOAK_MINUTES", "30"))
ALIVE = 20
FLAT = 1.05


def measure() -> list[Row]:
    with Cluster(minimal(events=["ev1"], schedulers=["cp1"])) as cluster:
        api, ip = cluster.api, cluster.host("cp1").ip
        numbers = itertools.count()

        def replace_one() -> None:
            number = next(numbers)
            objects.create_node(api, f"node-{number}", ip)
            for status in ("False", "True"):
                objects.set_node_ready(api, f"node-{number}", status)
            # Each has a path of its own on the stand-in kubelet, and so is a new target.
            probe = {"readinessProbe": {"httpGet": {"port": 10250, "scheme": "HTTPS", "path": f"/{number}"}}}
            objects.create_pod(api, f"pod-{number}", f"node-{number}", ip, {"app": "churn"}, probe)
            api.delete(f"{objects.pods_path('kube-system')}/pod-{number - ALIVE}")
            api.delete(f"{objects.NODES}/node-{number - ALIVE}")

        config = {"components": [{"name": "churn", "selector": "app=churn"}]}
        exporter = Exporter(
            cluster.network, f"--kubeconfig={cluster.kubeconfig}", *cluster.etcd_flags(), config=config
        )
        exporter.until_healthy()
        readings: dict[str, list[float]] = {"MiB": [], "tasks": [], "descriptors": [], "series": []}

        def read() -> None:
            readings["MiB"].append(memory_mib(exporter.process, "VmRSS"))
            readings["tasks"] += exporter.values("tasks")
            readings["descriptors"].append(psutil.Process(exporter.process.pid).num_fds())
            readings["series"].append(len(exporter.samples()))

        with every(1, replace_one), every(10, read):
            time.sleep(MINUTES * 60)
        is_quiet = "Traceback" not in exporter.process.output()
    # The second sixth against the last: the first is warm-up.
    sixth = len(readings["MiB"]) // 6
    ends = {
        what: (statistics.median(each[sixth : 2 * sixth]), statistics.median(each[-sixth:]))
        for what, each in readings.items()
    }
    result = ", ".join(f"{early:.0f} to {late:.0f} {what}" for what, (early, late) in ends.items())
    is_flat = all(late <= early * FLAT for early, late in ends.values())
    return [
        Row(
            "Soak",
            "flat, within 5%",
            f"{result}, over {MINUTES:g} min and {next(numbers):,} replacements",
            is_flat and is_quiet,
        )
    ]
