"""Runs each situation past kubevitals and its rivals, all asking every 5 s with a 3 s timeout."""

import contextlib
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import httpx

from benchmarks.blackbox import Blackbox, http_module
from benchmarks.measuring import Row, every
from benchmarks.situations import FLAPPING, SCENES, Scene, Situation
from lab.cluster import PORTS, Cluster
from lab.exporter import Exporter, run
from lab.kubectl import get_cs
from lab.tunnels import PROXY_PORT
from lab.waiting import wait_for
from tools.reference import table

OURS = "`kubevitals serve`"
JUDGES = (OURS, "`/readyz`", "`kubectl get cs`", "blackbox_exporter")
FAULT_SECONDS = 30
HARMLESS_SECONDS = 15
BOUNDS = {
    "kill": ("a killed process that we can probe", 10),
    "freeze": ("a frozen one", 15),
    "tunnel": ("a fault of the tunnel", 30),
}
Look = Callable[[], set[str]]  # what a judge now calls broken


@dataclass
class Result:
    situation: Situation
    alarms: dict[str, float] = field(default_factory=dict)  # by judge: seconds until it spoke
    check_seconds: float = 0
    check_passed: bool = False


def _readyz(cluster: Cluster) -> set[str]:
    """Of every apiserver, which is more than a load balancer would show."""

    def fails(name: str) -> bool:
        try:
            return cluster.api.request("GET", f"{cluster.url(name)}/readyz", timeout=3).is_error
        except httpx.HTTPError:
            return True

    return set(filter(fails, cluster.apiservers))


def _get_cs(cluster: Cluster) -> set[str]:
    statuses = get_cs(f"--kubeconfig={cluster.kubeconfig}")
    return {name for name, status in statuses.items() if status != "Healthy"} if statuses else {"no answer"}


def _blackbox(cluster: Cluster) -> Look:
    """Every replica and member by its own address, with credentials, and the tunnel's port."""
    etcd, admin = cluster.etcd_client, cluster.admin
    modules = {
        "kube-apiserver": http_module(
            ca_file=str(cluster.ca.cert), cert_file=str(admin.cert), key_file=str(admin.key)
        ),
        "elected": http_module(insecure_skip_verify=True),
        "etcd": http_module(
            ca_file=str(cluster.etcd_ca.cert), cert_file=str(etcd.cert), key_file=str(etcd.key)
        ),
        "tcp": {"prober": "tcp", "timeout": "3s", "tcp": {"preferred_ip_protocol": "ip4"}},
    }
    targets = {f"{url}/health": "etcd" for url in (*cluster.etcd.urls, *cluster.events.urls)}
    targets |= {f"{cluster.url(name)}/readyz": "kube-apiserver" for name in cluster.apiservers}
    for component in ("kube-scheduler", "kube-controller-manager"):
        targets |= {
            f"https://{cluster.host(name).ip}:{PORTS[component]}/healthz": "elected"
            for name in cluster.processes[component]
        }
    if cluster.proxy or cluster.ssh:
        targets[
            f"{cluster.proxy.host.ip}:{PROXY_PORT}" if cluster.proxy else f"{cluster.host('cp1').ip}:22"
        ] = "tcp"
    blackbox, pool = Blackbox(cluster.network, modules), ThreadPoolExecutor(len(targets))

    def look() -> set[str]:
        passed = pool.map(blackbox.passes, targets.values(), targets)
        return {target for target, ok in zip(targets, passed, strict=True) if not ok}

    return look


def _our_complaints(exporter: Exporter) -> set[tuple[str, str]]:
    status = exporter.status()
    ill = {(name, state) for name, state in status.states.items() if state not in ("healthy", "starting")}
    flaps = any(each["recent_toggles"] >= 5 for each in status.document["nodes"]["troubled"])
    return ill | {FLAPPING} if flaps else ill


def _play(situation: Situation, cluster: Cluster, exporter: Exporter, said: dict[str, set[str]]) -> Result:
    """A rival answers a change by any new complaint. We have to name the component, in the right state."""
    standing = {judge: set(complaints) if situation.cause else set() for judge, complaints in said.items()}
    result = Result(situation)
    if situation.cause:
        situation.cause(cluster)
    began = time.monotonic()
    while (waited := time.monotonic() - began) < (FAULT_SECONDS if situation.truth else HARMLESS_SECONDS):
        ours = _our_complaints(exporter)
        speaking = [judge for judge, complaints in said.items() if complaints - standing[judge]]
        if situation.truth in ours if situation.truth else ours:
            speaking.append(OURS)
        result.alarms = dict.fromkeys(speaking, waited) | result.alarms
        if len(result.alarms) == len(JUDGES):
            break
        time.sleep(0.2)
    began = time.monotonic()
    once = run("check", f"--kubeconfig={cluster.kubeconfig}", *cluster.etcd_flags())
    result.check_seconds, result.check_passed = time.monotonic() - began, once.returncode == 0
    spoke = ", ".join(f"{judge} after {seconds:.0f} s" for judge, seconds in result.alarms.items())
    print(f"  {situation.name}: {spoke or 'no alarm'}; check exits {once.returncode}", flush=True)
    return result


def _stage(scene: Scene) -> list[Result]:
    results = []
    with Cluster(scene.shape) as cluster, contextlib.ExitStack() as stack:
        scene.prepare(cluster)
        exporter = Exporter(cluster.network, f"--kubeconfig={cluster.kubeconfig}", *cluster.etcd_flags())
        exporter.until_healthy()
        rivals: list[Look] = [partial(_readyz, cluster), partial(_get_cs, cluster), _blackbox(cluster)]
        looks = dict(zip(JUDGES[1:], rivals, strict=True))
        said = {judge: look() for judge, look in looks.items()}
        at_rest = dict(said)
        for judge, look in looks.items():
            stack.enter_context(every(5, partial(_listen, said, judge, look)))
        for situation in scene.situations:
            results.append(_play(situation, cluster, exporter, said))
            situation.undo(cluster)
            cluster.mend()
            exporter.until_healthy(180)
            exporter.until(lambda status: "total" in status.document["nodes"])  # their watch is back
            wait_for(lambda: said == at_rest, lambda: f"the rivals to calm down: {said}", 180)
    return results


def _listen(said: dict[str, set[str]], judge: str, look: Look) -> None:
    said[judge] = look()


def _score_check(results: list[Result]) -> Row:
    """Nodes do not enter its exit status, so a flap is left out."""
    scored = [each for each in results if each.situation.truth != FLAPPING]
    wrong = [each.situation.name for each in scored if each.check_passed == bool(each.situation.truth)]
    count = f"{len(wrong)} of {len(scored)}"
    result = f"{count}: {'; '.join(wrong)}" if wrong else count
    return Row("Situations that one `check` passes or fails wrongly", "none", result, not wrong)


def measure() -> tuple[list[Row], dict[str, str]]:
    """The rows of the main table, and the scorecard and its particulars."""
    with ThreadPoolExecutor(2) as pool:  # a scene mostly waits
        results = [result for staged in pool.map(_stage, SCENES) for result in staged]
    faults = [each for each in results if each.situation.truth]
    harmless = [each for each in results if not each.situation.truth]

    def score(judge: str) -> tuple[str, int, int, str]:
        times = [each.alarms[judge] for each in faults if judge in each.alarms]
        speed = f"{statistics.median(times):.0f} s, {max(times):.0f} s" if times else ""
        return judge, len(faults) - len(times), sum(judge in each.alarms for each in harmless), speed

    def cell(result: Result, judge: str) -> str:
        if result.situation.truth:
            return f"{result.alarms[judge]:.0f} s" if judge in result.alarms else "**missed**"
        return "**false alarm**" if judge in result.alarms else "quiet"

    headings = (
        "",
        f"Missed, of {len(faults)} faults",
        f"False alarms, of {len(harmless)} harmless situations",
        "To detect: median, worst",
    )
    particulars = (
        (each.situation.name, *(cell(each, judge) for judge in JUDGES)) for each in (*faults, *harmless)
    )
    _, missed, false, _ = score(OURS)
    rows = [
        Row(
            "Missed outages and false alarms of `serve`", "none", f"{missed} and {false}", missed + false == 0
        ),
        _score_check(results),
    ]
    for promise, (what, bound) in BOUNDS.items():
        slowest = max(
            each.alarms.get(OURS, FAULT_SECONDS) for each in faults if each.situation.promise == promise
        )
        rows.append(Row(f"Slowest to see {what}", f"{bound} s", f"{slowest:.1f} s", slowest <= bound))
    longest = max(each.check_seconds for each in results)
    rows.append(Row("Longest `check` in any situation", "15 s", f"{longest:.1f} s", longest <= 15))
    return rows, {
        "scorecard": table(headings, map(score, JUDGES)),
        "situations": table(("Situation", *JUDGES), particulars),
    }
