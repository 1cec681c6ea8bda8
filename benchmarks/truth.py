"""Runs each situation past kubevitals and its rivals, all asking every 5 s with a 3 s timeout."""

import contextlib
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

import httpx

from benchmarks.blackbox import Blackbox, http_module
from benchmarks.blame_situations import BLAME_SCENES
from benchmarks.measuring import Row, every
from benchmarks.process_situations import PROCESS_SCENES
from benchmarks.scenes import FLAPPING, Scene, Situation
from benchmarks.work_situations import WORK_SCENES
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
    "kill": ("a killed process that can be probed", 10),
    "freeze": ("a frozen one", 15),
    "tunnel": ("a fault of the tunnel", 30),
    "service": ("a dead webhook, aggregated API or DNS", 30),
    "stuck": ("a stuck controller or scheduler, from when work arrives", 60),
}
Look = Callable[[], set[str]]  # what a judge now calls broken


@dataclass
class Result:
    situation: Situation
    alarms: dict[str, float] = field(default_factory=dict)  # by judge: seconds until it spoke
    check_seconds: float = 0
    check_passed: bool = False
    causes: list[str] = field(default_factory=list)  # of `serve`, at the end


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
    try:
        status = exporter.status()
    except httpx.HTTPError:  # it has only just started
        return set()
    ill = {(name, state) for name, state in status.states.items() if state not in ("healthy", "starting")}
    flaps = any(each["recent_toggles"] >= 5 for each in status.document["nodes"].get("troubled", ()))
    return ill | {FLAPPING} if flaps else ill


def _watch(situation: Situation, exporter: Exporter, rivals: Callable[[], list[str]]) -> dict[str, float]:
    """A rival answers a change by any new complaint. kubevitals has to give a component the right state."""
    alarms: dict[str, float] = {}
    began, seconds = (
        time.monotonic(),
        situation.seconds or (FAULT_SECONDS if situation.truth else HARMLESS_SECONDS),
    )
    while (waited := time.monotonic() - began) < seconds and len(alarms) < len(JUDGES):
        ours, speaking = _our_complaints(exporter), rivals() if situation.concerns_rivals else []
        if situation.truth in ours if situation.truth else ours:
            speaking.append(OURS)
        alarms = dict.fromkeys(speaking, waited) | alarms
        time.sleep(0.2)
    return alarms


def _play(situation: Situation, cluster: Cluster, said: dict[str, set[str]]) -> Result:
    situation.before(cluster)
    flags, result = situation.flags(cluster), Result(situation)
    standing = {judge: set(complaints) if situation.cause else set() for judge, complaints in said.items()}
    with Exporter(cluster.network, *flags) as exporter:
        if situation.cause:
            exporter.until_healthy(180)
            time.sleep(random.uniform(0, 5))  # faults come at any point of the probes' round
            situation.cause(cluster)
        if situation.restarts:
            exporter.process.kill()
            exporter.process.mend()
        result.alarms = _watch(
            situation, exporter, lambda: [judge for judge in said if said[judge] - standing[judge]]
        )
        began = time.monotonic()
        once = run("check", *flags)
        result.check_seconds, result.check_passed = time.monotonic() - began, once.returncode == 0
        result.causes = exporter.status().causes
    spoke = ", ".join(f"{judge} after {seconds:.0f} s" for judge, seconds in result.alarms.items())
    print(
        f"== {situation.name}: {spoke or 'no alarm'}; causes: "
        f"{result.causes}; `check` took {result.check_seconds:.1f} s:",
        once.stdout,
        sep="\n",
        flush=True,
    )
    return result


def _stage(scene: Scene) -> list[Result]:
    results = []
    with Cluster(scene.shape) as cluster, contextlib.ExitStack() as stack:
        scene.prepare(cluster)
        rivals: list[Look] = [partial(_readyz, cluster), partial(_get_cs, cluster), _blackbox(cluster)]
        looks = dict(zip(JUDGES[1:], rivals, strict=True))
        said = {judge: look() for judge, look in looks.items()}
        at_rest = dict(said)

        def is_mended() -> bool:
            cluster.mend()  # each time, because a leader can exit some seconds after its fault has ended
            return said == at_rest

        for judge, look in looks.items():
            stack.enter_context(every(5, partial(_listen, said, judge, look)))
        for situation in scene.situations:
            results.append(_play(situation, cluster, said))
            if situation is not scene.situations[-1]:
                situation.undo(cluster)
                wait_for(is_mended, lambda: f"the rivals to calm down: {said}", 180)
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


def _score_causes(faults: list[Result]) -> Row:
    scored = [
        (each, each.situation.truth[0])
        for each in faults
        if each.situation.truth and each.situation.truth != FLAPPING
    ]
    wrong = [
        f"{each.situation.name} ({', '.join(each.causes) or 'none'})"
        for each, name in scored
        if each.causes != [name]
    ]
    result = ": ".join(filter(None, (f"{len(wrong)} of {len(scored)}", "; ".join(wrong))))
    return Row(
        "Faults for which `serve` names other causes than the one component", "none", result, not wrong
    )


def _score_times(results: list[Result]) -> Iterator[Row]:
    for promise, (what, bound) in BOUNDS.items():
        slowest = max(
            each.alarms.get(OURS, math.inf) for each in results if each.situation.promise == promise
        )
        yield Row(f"Slowest to see {what}", f"{bound} s", f"{slowest:.1f} s", slowest <= bound)
    at_rest = [each for each in results if not (each.situation.cause or each.situation.truth)]
    for where, among, bound in (("of a healthy cluster", at_rest, 8), ("in any situation", results, 15)):
        longest = max(each.check_seconds for each in among)
        yield Row(f"Longest `check` {where}", f"{bound} s", f"{longest:.1f} s", longest <= bound)


def measure() -> tuple[list[Row], dict[str, str]]:
    """The rows of the main table, and the scorecard and its particulars."""
    with ThreadPoolExecutor(3) as pool:  # a scene mostly waits
        scenes = sorted(
            (*PROCESS_SCENES, *BLAME_SCENES, *WORK_SCENES), key=lambda scene: -len(scene.situations)
        )
        results = [result for staged in pool.map(_stage, scenes) for result in staged]
    faults = [each for each in results if each.situation.truth]
    harmless = [each for each in results if not each.situation.truth]

    def score(judge: str) -> tuple[str, int, int, str]:
        times = [each.alarms[judge] for each in faults if judge in each.alarms]
        cells = [cell(each, judge) for each in results]
        speed = f"{statistics.median(times):.0f} s, {max(times):.0f} s" if times else ""
        return judge, cells.count("**missed**"), cells.count("**false alarm**"), speed

    def cell(result: Result, judge: str) -> str:
        if not (judge == OURS or result.situation.concerns_rivals):
            return "-"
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
        _score_causes(faults),
        _score_check(results),
        *_score_times(results),
    ]
    return rows, {
        "scorecard": table(headings, map(score, JUDGES)),
        "situations": table(("Situation", *JUDGES), particulars),
    }
