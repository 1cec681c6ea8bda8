"""CPU for each probe of a real apiserver, at 200 targets, beside blackbox_exporter in the same minutes."""

import itertools
import time

from benchmarks.blackbox import Blackbox, http_module
from benchmarks.measuring import Row, cpu_seconds, every
from lab.cluster import Cluster, minimal
from lab.exporter import Exporter

TARGETS = 200
INTERVAL = 5
SECONDS = 120


def measure() -> list[Row]:
    with Cluster(minimal()) as cluster:
        urls = [f"{cluster.url('cp1')}/readyz?target={number}" for number in range(TARGETS)]
        tls = {"ca_file": str(cluster.ca.cert)}
        components = [{"name": f"app-{n}", "urls": urls[n::20], "tls": tls} for n in range(20)]
        ours = Exporter(cluster.network, config={"components": components})
        theirs = Blackbox(cluster.network, {"https": http_module(**tls)})
        ours.until_healthy()
        turns, passed = itertools.cycle(urls), list[bool]()

        def totals() -> tuple[float, float, float, float]:
            probes = sum(ours.values("probe_duration_seconds_count"))
            return cpu_seconds(ours.process), probes, cpu_seconds(theirs.process), sum(passed)

        with (
            every(INTERVAL / TARGETS, lambda: passed.append(theirs.passes("https", next(turns)))),
            every(15, lambda: ours.get("/metrics")),
        ):
            time.sleep(INTERVAL)  # a first round, in which both warm up
            before = totals()
            time.sleep(SECONDS)
            our_cpu, our_count, their_cpu, their_count = (
                b - a for a, b in zip(before, totals(), strict=True)
            )
    our_ms, their_ms = our_cpu * 1000 / our_count, their_cpu * 1000 / their_count
    result = (
        f"{our_ms / their_ms:.2f} ({our_ms:.2f} ms against {their_ms:.2f} ms, over {our_count:,.0f} probes)"
    )
    return [
        Row(
            "CPU for each probe of an apiserver, as a share of blackbox_exporter's",
            "0.25",
            result,
            our_ms / their_ms <= 0.25,
        )
    ]
