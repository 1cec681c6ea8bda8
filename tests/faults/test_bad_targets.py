"""The real exporter, against targets and clients that misbehave. Nothing real can be made to do these."""

import contextlib
import gzip
import socket
import socketserver
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx
import pytest

from kubevitals.core import limits
from lab.exporter import COMMAND, Exporter, check
from lab.mounts import with_mounts
from lab.network import Network
from lab.pki import Authority
from lab.waiting import wait_for

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nok"
ENDLESS = b"HTTP/1.1 200 OK\r\n\r\n"
BOMB = gzip.compress(b"\0" * 200_000_000)
QUICK = {"interval": "500ms", "timeout": "2s", "startup_grace": "0s"}


def never_answer(client):
    client.recv(1)


def drip(client):
    client.sendall(ENDLESS)
    while True:
        client.sendall(b"x")
        time.sleep(0.1)


def flood(client):
    client.sendall(ENDLESS)
    while True:
        client.sendall(b"x" * 65536)


def sending(data):
    return lambda client: client.sendall(data)


MISBEHAVIOURS = {
    "silent": (never_answer, "unhealthy", "timeout"),
    "dripping": (drip, "unhealthy", "timeout"),
    "endless": (flood, "unknown", "reply_too_large"),
    "bomb": (sending(b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + BOMB), "healthy", "ok"),
    "redirect": (sending(b"HTTP/1.1 302 Found\r\nLocation: /elsewhere\r\n\r\n"), "unknown", "redirected"),
    "not-utf8": (
        sending(b"HTTP/1.1 500 Oops\r\n\r\n[-]\xff\xfe failed\n\x1b[2J\xc3"),
        "unhealthy",
        "bad_status",
    ),
    "not-http": (sending(b"SSH-2.0-OpenSSH\r\n\r\n"), "unhealthy", "bad_reply"),
    "hangs-up": (lambda client: None, "unhealthy", "connection_lost"),
    "forbidding": (sending(b"HTTP/1.1 403 No\r\n\r\n"), "unknown", "forbidden"),
    "checks": (
        sending(ENDLESS + b"".join(b"[+]c%d ok\n" % n for n in range(limits.CHECKS_IN_REPLY + 1))),
        "unknown",
        "reply_too_large",
    ),
}


class Target(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, behaviour=None, identity=None):
        super().__init__(("127.0.0.1", 0), None)
        self.behaviour, self.requests, self._identity = behaviour or sending(OK), [], identity
        self.url = f"{'https' if identity else 'http'}://127.0.0.1:{self.server_address[1]}/"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, client, _):
        with contextlib.suppress(OSError):
            if self._identity:
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(self._identity.cert, self._identity.key)
                client = context.wrap_socket(client, server_side=True)
            self.requests.append(client.recv(65536))
            self.behaviour(client)


@pytest.fixture
def network():
    with Network() as made:
        yield made


def watching(network, targets, **options):
    components = [
        {"name": name, "urls": [each if isinstance(each, str) else each.url]}
        for name, each in targets.items()
    ]
    return Exporter(network, config={**QUICK, "components": components}, **options)


def outcomes(status):
    return {name: (state, status[name]["reason"]) for name, state in status.states.items()}


def test_each_misbehaviour_is_named_harms_no_other_target_and_is_recovered_from(network):
    targets = {name: Target() for name in (*MISBEHAVIOURS, "good")}
    exporter = watching(network, targets)
    exporter.until_healthy()

    for name, (behaviour, *_) in MISBEHAVIOURS.items():
        targets[name].behaviour = behaviour

    expected = {name: (state, reason) for name, (_, state, reason) in MISBEHAVIOURS.items()} | {
        "good": ("healthy", "ok")
    }
    exporter.until(lambda status: outcomes(status) == expected)
    assert exporter.values("probe_failures_total", component="good") == []
    assert not any(b"elsewhere" in request for request in targets["redirect"].requests)
    assert "\x1b" not in exporter.process.output() + exporter.get("/health/not-utf8").text
    assert outcomes(check(f"--config.file={exporter.config_file}")) == expected

    for target in targets.values():
        target.behaviour = sending(OK)
    exporter.until_healthy()
    assert "Traceback" not in exporter.process.output()


def test_one_failure_is_counted_and_changes_no_state(network):
    target = Target()
    exporter = watching(network, {"x": target})
    exporter.until_healthy()

    def fail_once(client):
        target.behaviour = sending(OK)
        client.sendall(b"HTTP/1.1 500 Oops\r\n\r\n")

    target.behaviour = fail_once

    wait_for(lambda: exporter.values("probe_failures_total", component="x", reason="bad_status") == [1])
    seen = len(target.requests)
    wait_for(lambda: len(target.requests) > seen + 3)
    assert exporter.status().document["changes"] == []


def test_expired_certificate_is_its_fault_and_an_unknown_ca_is_ours(network, tmp_path):
    ca = Authority(tmp_path)
    expired = Target(identity=ca.issue("old", "127.0.0.1", not_after=datetime(2020, 1, 1, tzinfo=UTC))).url
    valid = Target(identity=ca.issue("new", "127.0.0.1")).url
    components = [
        {"name": "verified", "urls": [expired], "tls": {"ca_file": str(ca.cert)}},
        {"name": "unverified", "urls": [expired], "tls": {"insecure_skip_verify": True}},
        {"name": "stranger", "urls": [valid.replace("//", "//me:s3cret@") + "?token=s3cret"]},
    ]

    exporter = Exporter(network, config={**QUICK, "components": components})

    its_fault = ("unhealthy", "certificate_expired")
    exporter.until(
        lambda now: (
            outcomes(now)
            == {"verified": its_fault, "unverified": its_fault, "stranger": ("unknown", "tls_error")}
        )
    )
    assert (
        "s3cret"
        not in exporter.process.output() + exporter.get("/api/status").text + exporter.get("/metrics").text
    )


def test_dns_that_hangs_holds_up_neither_other_names_nor_our_exit(network):
    resolver = network.write("resolv.conf", f"nameserver {network.ip}\noptions timeout:30 attempts:5\n")
    hosts = network.write("hosts", "127.0.0.1 localhost\n")
    port = Target().server_address[1]
    targets = {f"lost-{n}": f"http://lost-{n}.test:{port}/" for n in range(50)} | {
        "known": f"http://localhost:{port}/"
    }
    with socket.socket(type=socket.SOCK_DGRAM) as deaf:
        deaf.bind((network.ip, 53))
        exporter = watching(
            network,
            targets,
            command=[*with_mounts({"/etc/resolv.conf": resolver, "/etc/hosts": hosts}), *COMMAND, "serve"],
        )

        expected = dict.fromkeys(targets, ("unknown", "dns_error")) | {"known": ("healthy", "ok")}
        exporter.until(lambda status: outcomes(status) == expected)
        assert exporter.values("probe_failures_total", component="known") == []
        assert exporter.process.terminate() == 0


def test_hundred_scrapers_are_answered_beside_clients_that_never_read(network):
    checks = sending(ENDLESS + b"".join(b"[+]%s%d ok\n" % (b"c" * 100, n) for n in range(400)))
    exporter = watching(network, {f"x{n}": Target(checks) for n in range(5)})
    exporter.until_healthy()
    host, port = exporter.address.split(":")

    with contextlib.ExitStack() as stack:
        for number in range(100):
            idler = stack.enter_context(socket.socket())
            idler.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            idler.connect((host, int(port)))
            idler.sendall(
                [b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n" * 20, b"", b"\x16\x03junk\r\n\r\n"][number % 3]
            )
        with ThreadPoolExecutor(100) as pool, httpx.Client(timeout=60) as client:
            replies = list(pool.map(lambda _: client.get(f"{exporter.url}/metrics"), range(300)))

        assert {(each.status_code, each.text.count("kubevitals_check_ok{")) for each in replies} == {
            (200, 2000)
        }
        assert exporter.process.terminate() == 0
    assert "Traceback" not in exporter.process.output()
