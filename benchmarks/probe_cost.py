"""CPU for each probe of 200 HTTPS targets, beside blackbox_exporter in the same minutes."""

import asyncio
import contextlib
import itertools
import ssl
import threading
import time
from collections import Counter

from benchmarks.blackbox import Blackbox, http_module
from benchmarks.measuring import Row, cpu_seconds, every
from lab.exporter import Exporter
from lab.network import Network
from lab.pki import Authority, Identity

TARGETS = 200
INTERVAL = 5
SECONDS = 120


def _start_targets(ip: str, identity: Identity) -> tuple[list[str], Counter[tuple[str, bool]]]:
    """Their URLs, and a running count of requests and connections by whether they are ours."""
    counts: Counter[tuple[str, bool]] = Counter()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity.cert, identity.key)

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            for number in itertools.count():
                ours = b"kubevitals" in await reader.readuntil(b"\r\n\r\n")
                counts["requests", ours] += 1
                counts["connections", ours] += number == 0
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    loop = asyncio.new_event_loop()
    servers = [
        loop.run_until_complete(asyncio.start_server(answer, ip, 0, ssl=context)) for _ in range(TARGETS)
    ]
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return [f"https://{ip}:{each.sockets[0].getsockname()[1]}/healthz" for each in servers], counts


def measure() -> list[Row]:
    with Network() as network:
        ca = Authority(network.folder)
        urls, counts = _start_targets(network.ip, ca.issue("targets", network.ip))
        tls = {"ca_file": str(ca.cert)}
        components = [{"name": f"app-{n}", "urls": urls[n::20], "tls": tls} for n in range(20)]
        ours, theirs = (
            Exporter(network, config={"components": components}),
            Blackbox(network, {"https": http_module(**tls)}),
        )
        ours.until_healthy()
        turns = itertools.cycle(urls)
        with (
            every(INTERVAL / TARGETS, lambda: theirs.passes("https", next(turns))),
            every(15, lambda: ours.get("/metrics")),
        ):
            time.sleep(INTERVAL)  # a first round, in which both warm up
            before, cpu = counts.copy(), [cpu_seconds(each.process) for each in (ours, theirs)]
            time.sleep(SECONDS)
            made = counts - before
            our_ms = (cpu_seconds(ours.process) - cpu[0]) * 1000 / made["requests", True]
            their_ms = (cpu_seconds(theirs.process) - cpu[1]) * 1000 / made["requests", False]
    ratio, renewals = our_ms / their_ms, made["connections", True] / TARGETS / (SECONDS / 60)
    result = f"{ratio:.2f} ({our_ms:.2f} ms against {their_ms:.2f} ms)"
    result += f", with {renewals:.2f} new connections a target a minute"
    return [
        Row(
            "CPU for each probe, as a share of blackbox_exporter's",
            "0.25, reconnecting each minute",
            result,
            ratio <= 0.25 and renewals >= 0.99,
        )
    ]
