"""A real Prometheus and Alertmanager, and a webhook that records what they deliver."""

import json
import signal
import threading
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import httpx

from lab import programs
from lab.network import Network, free_port
from lab.waiting import wait_for


class Prometheus:
    def __init__(
        self,
        network: Network,
        rules: Sequence[Path] = (),
        alertmanager: str | None = None,
        discovery: Sequence[str] = (),
        seconds: int = 1,
        storage: str | None = None,
    ) -> None:
        self._interval = f"{seconds}s"
        self._discovery = [{"url": url, "refresh_interval": self._interval} for url in discovery]
        self._network, self._rules, self._alertmanager = network, rules, alertmanager
        self._port = free_port()
        self._jobs: dict[str, dict[str, str]] = {}
        self.url = f"http://127.0.0.1:{self._port}"
        self.process = network.start(
            "prometheus",
            [
                programs.find("prometheus"),
                f"--config.file={self._write_config()}",
                f"--storage.tsdb.path={storage or network.folder / f'prometheus-{self._port}'}",
                f"--web.listen-address=127.0.0.1:{self._port}",
                "--rules.alert.resend-delay=2s",
            ],
        )
        self._client = httpx.Client(base_url=self.url, timeout=30)
        wait_for(lambda: self._client.get("/-/ready").is_success, self.process.output)

    def _write_config(self) -> Path:
        targets = [{"targets": [address], "labels": labels} for address, labels in self._jobs.items()]
        managers = [{"static_configs": [{"targets": [self._alertmanager]}]}] if self._alertmanager else []
        config = {
            "global": {"scrape_interval": self._interval, "evaluation_interval": self._interval},
            "rule_files": [str(path) for path in self._rules],
            "alerting": {"alertmanagers": managers},
            "scrape_configs": [
                {"job_name": "kubevitals", "static_configs": targets, "http_sd_configs": self._discovery}
            ],
        }
        return self._network.write(f"prometheus-{self._port}.yml", json.dumps(config))

    def scrape(self, address: str, **labels: str) -> None:
        self._jobs[address] = labels
        self._write_config()
        self.process.send(signal.SIGHUP)

    def query(self, expression: str) -> list[dict[str, Any]]:
        reply = self._client.post("/api/v1/query", data={"query": expression}).json()
        if reply["status"] != "success":
            raise ValueError(f"{expression}: {reply['error']}")
        return list(reply["data"]["result"])


class VictoriaMetrics:
    """With vmalert, in place of Prometheus. It scrapes the addresses that it is given at the start."""

    def __init__(
        self, network: Network, rules: Path, alertmanager: str, targets: Sequence[str], **labels: str
    ) -> None:
        job = {
            "job_name": "kubevitals",
            "scrape_interval": "1s",
            "static_configs": [{"targets": targets, "labels": labels}],
        }
        config = network.write("victoria.json", json.dumps({"scrape_configs": [job]}))
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        flags = [
            f"-promscrape.config={config}",
            f"-storageDataPath={network.folder}/victoria-{port}",
            "-search.latencyOffset=2s",
            "-search.disableCache",
        ]
        store = network.start(
            "victoria-metrics",
            [
                programs.find("victoria-metrics", "victoria-metrics"),
                *flags,
                f"-httpListenAddr=127.0.0.1:{port}",
            ],
        )
        wait_for(lambda: self.query("kubevitals_build_info"), store.output)
        flags = [f"-{each}.url={self.url}" for each in ("datasource", "remoteWrite")]
        flags += [
            f"-rule={rules}",
            f"-notifier.url=http://{alertmanager}",
            "-evaluationInterval=1s",
            "-rule.evalDelay=3s",
        ]
        self._vmalert = f"127.0.0.1:{free_port()}"
        self.processes = [
            store,
            network.start(
                "vmalert",
                [programs.find("vmalert", "victoria-metrics"), *flags, f"-httpListenAddr={self._vmalert}"],
            ),
        ]

    def query(self, expression: str) -> list[dict[str, Any]]:
        return list(
            httpx.post(f"{self.url}/api/v1/query", data={"query": expression}).json()["data"]["result"]
        )

    def rules(self) -> list[dict[str, Any]]:
        groups = httpx.get(f"http://{self._vmalert}/api/v1/rules").json()["data"]["groups"]
        return [rule for group in groups for rule in group["rules"]]


class Alertmanager:
    def __init__(self, network: Network, config: Path) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        command = [
            *programs.with_its_data("prometheus-alertmanager"),
            f"--config.file={config}",
            f"--storage.path={network.folder}/alertmanager",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]
        self.process = network.start("alertmanager", command)
        wait_for(lambda: httpx.get(f"http://{self.address}/-/ready").is_success, self.process.output)

    def alerts(self) -> list[dict[str, Any]]:
        return list(httpx.get(f"http://{self.address}/api/v2/alerts").json())

    def send(self, *labels: dict[str, str]) -> None:
        alerts = [{"labels": each} for each in labels]
        httpx.post(f"http://{self.address}/api/v2/alerts", json=alerts).raise_for_status()


class Webhook:
    """`received[path]` holds each notification posted to that path."""

    def __init__(self) -> None:
        received: dict[str, list[dict[str, Any]]] = {}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                received.setdefault(self.path, []).append(body)
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_: Any) -> None:
                """Quiet."""

        self.received = received
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
