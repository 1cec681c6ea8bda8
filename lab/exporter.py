"""Runs the real kubevitals command, and reads its answers as a user would."""

import json
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import httpx
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from lab.network import Host, Network, free_port
from lab.process import Process
from lab.waiting import wait_for

COMMAND = (sys.executable, "-m", "kubevitals")
UNHURRIED = "--timeout=60s"  # for a busy machine; `check` still ends as soon as it has every answer


@dataclass
class Status:
    """The JSON of `/api/status` or `check -o json`."""

    document: dict[str, Any]
    exit_status: int | None = None

    @property
    def states(self) -> dict[str, str]:
        return {each["name"]: each["state"] for each in self.document["components"]}

    @property
    def causes(self) -> list[str]:
        return list(self.document["causes"])

    @property
    def risks(self) -> dict[str, str]:
        """Each subject's kind."""
        return {each["subject"]: each["kind"] for each in self.document["risks"]}

    @property
    def not_checked(self) -> dict[str, str]:
        return {each["name"]: each["reason"] for each in self.document["not_checked"]}

    def __getitem__(self, name: str) -> dict[str, Any]:
        return next((each for each in self.document["components"] if each["name"] == name), {})

    def replicas(self, name: str, field: str = "state") -> dict[str, str]:
        return {each["name"]: each[field] for each in self[name].get("replicas", ())}

    def __repr__(self) -> str:
        lines = []
        for component in self.document["components"]:
            lines.append("{name}: {state} ({reason}) {message}".format(**component))
            lines += [
                "    {name}: {state} ({reason}, {evidence}) {message}".format(**r)
                for r in component["replicas"]
            ]
        return "\n" + "\n".join([*lines, f"causes: {self.document.get('causes')}"])


def run(
    *arguments: object, command: Sequence[object] = COMMAND, **options: Any
) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in (*command, *arguments)]
    # Linux shares the CPU out by session, and each of the lab's servers has its own.
    return subprocess.run(
        words, capture_output=True, text=True, timeout=120, check=False, start_new_session=True, **options
    )


def check(*flags: object, command: Sequence[object] = COMMAND, **options: Any) -> Status:
    """Looks again for longer if a busy machine made it run out of time, which it reports as unknown."""
    for longer in ((), ("--timeout=30s",), (UNHURRIED,)):
        result = run("check", "-o", "json", *longer, *flags, command=command, **options)
        if not result.stdout or "Traceback" in result.stderr:
            raise RuntimeError(f"check failed: {result.stderr}")
        status = Status(json.loads(result.stdout), result.returncode)
        doubts = {each["reason"] for each in status.document["components"] if each["state"] == "unknown"}
        is_late = "Time ran out" in " ".join(status.document["notes"]) and not doubts
        if not (is_late or doubts & {"pending", "stale", "timeout"}):
            break
    return status


class Answers:
    """What a running exporter or agent says."""

    def __init__(self, address: str, process: Process) -> None:
        self.address, self.url, self.process = address, f"http://{address}", process
        self.client = httpx.Client(timeout=10)

    def get(self, path: str, **options: Any) -> httpx.Response:
        return self.client.get(self.url + path, **options)

    def status(self) -> Status:
        return Status(self.get("/api/status").raise_for_status().json())

    def until(self, condition: Callable[[Status], object], timeout: float = 90) -> Status:
        seen: list[Status] = []

        def attempt() -> Status | None:
            seen[:] = [self.status()]
            return seen[0] if condition(seen[0]) else None

        return wait_for(
            attempt, lambda: f"another status than {seen}\n{self.process.output()[-3000:]}", timeout
        )

    def until_states(self, states: Mapping[str, str], timeout: float = 90) -> Status:
        return self.until(lambda status: states.items() <= status.states.items(), timeout)

    def until_healthy(self, timeout: float = 90) -> Status:
        def is_well(status: Status) -> bool:
            reasons = (
                reason for name in status.states for reason in status.replicas(name, "reason").values()
            )
            more_to_come = "pending" in reasons or "has not listed" in " ".join(status.document["notes"])
            return status.document["state"] == "healthy" and not more_to_come

        return self.until(is_well, timeout)

    def samples(self) -> list[Any]:
        """Every sample, through the strict OpenMetrics parser."""
        text = (
            self.get("/metrics", headers={"Accept": "application/openmetrics-text"}).raise_for_status().text
        )
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]  # type: ignore[no-untyped-call]

    def values(self, name: str, /, **labels: str) -> list[float]:
        """Of the series `kubevitals_<name>` that have these labels."""
        named = (each for each in self.samples() if each.name == f"kubevitals_{name}")
        return [each.value for each in named if labels.items() <= each.labels.items()]


class Exporter(Answers):
    """`kubevitals serve` or `agent`, beside the caller or on a host."""

    def __init__(
        self,
        network: Network,
        *flags: object,
        config: Mapping[str, object] | None = None,
        host: Host | None = None,
        command: Sequence[object] = (*COMMAND, "serve"),
        env: Mapping[str, str] | None = None,
    ) -> None:
        port = free_port()
        address = f"{host.ip if host else '127.0.0.1'}:{port}"
        self.config_file = network.write(f"kubevitals-{port}.yaml", json.dumps(config or {}))
        own = [
            f"--web.listen-address={address}",
            *([f"--config.file={self.config_file}"] if config is not None else []),
        ]
        super().__init__(address, (host or network).start("kubevitals", [*command, *flags, *own], env))

    def reload(self, text: str) -> None:
        self.config_file.write_text(text)
        self.process.send(signal.SIGHUP)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.client.close()
