"""Breaks a real control plane one thing at a time, and shows Kubernetes' answer beside that of kubevitals."""

import argparse
import contextlib
import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import httpx
from rich.console import Console
from rich.table import Table
from rich.text import Text

from lab import objects, work
from lab.cluster import Cluster, Shape
from lab.doorway import offer
from lab.exporter import Exporter, Status
from lab.kubectl import get_cs

console = Console(highlight=False)


@dataclass
class Act:
    title: str
    play: Callable[[Cluster], object]
    shows: Callable[[Status], object]
    undo: Callable[[Cluster], object] = lambda _: None


def _is(component: str, state: str) -> Callable[[Status], bool]:
    return lambda status: status.states.get(component) == state


def _kill_standby_scheduler(cluster: Cluster) -> None:
    leader = cluster.leader("kube-scheduler")
    next(process for name, process in cluster.schedulers.items() if name != leader).kill()


def _freeze_tunnel(cluster: Cluster) -> None:
    assert cluster.proxy
    cluster.proxy.process.freeze()


ACTS = (
    Act("Nothing is broken", lambda _: None, _is("kube-scheduler", "healthy")),
    Act(
        "The events etcd is killed", lambda c: c.events.members["ev1"].kill(), _is("etcd-events", "unhealthy")
    ),
    Act(
        "One of three etcd members is killed",
        lambda c: c.etcd.members["cp3"].kill(),
        _is("etcd-main", "degraded"),
    ),
    Act("The standby scheduler is killed", _kill_standby_scheduler, _is("kube-scheduler", "degraded")),
    Act(
        "A webhook that covers pods has no endpoints",
        work.add_webhook,
        _is("admission", "unhealthy"),
        work.clean_up,
    ),
    Act("The tunnel to the nodes freezes", _freeze_tunnel, _is("tunnel", "unhealthy")),
    Act(
        "A node flaps five times between two scrapes",
        lambda c: objects.flap(c.api, "cp4"),
        lambda status: status.document["nodes"]["troubled"],
    ),
)


def _their_answer(cluster: Cluster) -> str:
    try:
        readyz = "ok" if cluster.readyz("cp1").is_success else "failed"
    except httpx.HTTPError:
        readyz = "no answer"
    statuses = sorted(get_cs(f"--kubeconfig={cluster.kubeconfig}").items())
    nodes = cluster.api.get(objects.NODES)["items"]
    lines = [f"/readyz: {readyz}", *(f"get cs: {name} {state}" for name, state in statuses)]
    return "\n".join([*lines, f"get nodes: {sum(map(objects.is_ready, nodes))} of {len(nodes)} Ready"])


def _our_answer(status: Status) -> Text:
    text = Text()
    for each in status.document["components"]:
        well = each["state"] == "healthy"
        text.append(f"{each['name']}: ").append(each["state"], "green" if well else "bold red")
        text.append("\n" if well else f"\n  {each['message']}\n")
    return text.append(f"nodes: {status.document['nodes']['message']}")


def _perform(act: Act, cluster: Cluster, exporter: Exporter, pause: float) -> None:
    console.rule(act.title)
    with console.status("Watching"):
        act.play(cluster)
        ours = _our_answer(exporter.until(act.shows))
        table = Table("Kubernetes says", "kubevitals says", expand=True)
        table.columns[0].no_wrap = True
        table.add_row(Text(_their_answer(cluster)), ours)
    console.print(table)
    time.sleep(pause)
    with console.status("Repairing"):
        act.undo(cluster)
        cluster.mend()
        exporter.until(
            lambda status: status.document["state"] == "healthy" and not status.document["nodes"]["troubled"]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--rounds", type=int, help="stop after this many; the default is to go on until Ctrl-C"
    )
    parser.add_argument("--pause", type=float, default=10, help="seconds to leave each thing broken")
    arguments = parser.parse_args()
    console.print("Starting etcd, apiservers, schedulers and controller-managers on six hosts...")
    with Cluster(Shape(tunnel="proxy")) as cluster:
        config = {"nodes": {"toggle_window": "20s"}}
        exporter = Exporter(
            cluster.network, f"--kubeconfig={cluster.kubeconfig}", *cluster.etcd_flags(), config=config
        )
        exporter.until_healthy()
        url = offer(exporter.address)
        console.print(f"Look at {url}/ for the status page, and at {url}/metrics. Ctrl-C ends it all.")
        for _ in range(arguments.rounds) if arguments.rounds else itertools.count():
            for act in ACTS:
                _perform(act, cluster, exporter, arguments.pause)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main()
    sys.exit(0)
