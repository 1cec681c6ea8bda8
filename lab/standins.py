"""Small servers for what has no package here or cannot run. Each runs as its own process."""

import asyncio
import contextlib
import itertools
import json
import resource
import ssl
import sys


async def kubelet(cert: str, key: str) -> None:
    """Answers `ok` to everything on the kubelet's port, for hosts whose Node is only an object."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while await reader.readuntil(b"\r\n\r\n"):
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    await (await asyncio.start_server(answer, "0.0.0.0", 10250, ssl=context)).serve_forever()


async def pipe(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError), contextlib.closing(writer):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()


async def connect_proxy(address: str, cert: str = "", key: str = "") -> None:
    """An HTTP CONNECT proxy on `host:port`, which is all that an egress selector needs."""

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            destination = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
            print("CONNECT", destination, flush=True)
            host, _, port = destination.rpartition(":")
            far_reader, far_writer = await asyncio.open_connection(host, int(port))
        except (OSError, EOFError):
            writer.write(b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    context = None
    if cert:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(cert, key)
    host, _, port = address.rpartition(":")
    await (await asyncio.start_server(relay, host, int(port), ssl=context)).serve_forever()


async def socks_proxy(address: str) -> None:
    """SOCKS5 on `host:port`, to names and IPv4 addresses, with no password."""

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(b"\5\0")
            if (await reader.readexactly(4))[3] == 3:
                host = (await reader.readexactly((await reader.readexactly(1))[0])).decode()
            else:
                host = ".".join(map(str, await reader.readexactly(4)))
            port = int.from_bytes(await reader.readexactly(2))
            print("CONNECT", f"{host}:{port}", flush=True)
            try:
                far_reader, far_writer = await asyncio.open_connection(host, port)
            except OSError as error:
                writer.write(
                    bytes([5, 5 if isinstance(error, ConnectionRefusedError) else 4, 0, 1]) + bytes(6)
                )
                return
            writer.write(b"\5\0\0\1" + bytes(6))
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    host, _, port = address.rpartition(":")
    await (await asyncio.start_server(relay, host, int(port))).serve_forever()


async def balancer(address: str, delay: str, *backends: str) -> None:
    """Gives each connection to the next backend, and holds its replies back for `delay` seconds."""
    turns, loop = itertools.cycle(backends), asyncio.get_running_loop()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError), contextlib.closing(writer):
            host, _, port = next(turns).rpartition(":")
            far_reader, far_writer = await asyncio.open_connection(host, int(port))
            sending = asyncio.create_task(pipe(reader, far_writer))
            while data := await far_reader.read(65536):
                loop.call_later(float(delay), writer.write, data)
            await asyncio.sleep(float(delay))
            sending.cancel()

    host, _, port = address.rpartition(":")
    await (await asyncio.start_server(relay, host, int(port))).serve_forever()


async def webhook(port: str, cert: str, key: str, mood: str) -> None:
    """An admission webhook that will `allow` or `deny` everything, or answer with an `error`."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                review = json.loads(
                    await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                )
                review["response"] = {"uid": review.pop("request")["uid"], "allowed": mood == "allow"}
                body, status = json.dumps(review).encode(), 500 if mood == "error" else 200
                writer.write(
                    b"HTTP/1.1 %d X\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
                    % (status, len(body), body)
                )

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    await (await asyncio.start_server(answer, "0.0.0.0", int(port), ssl=context)).serve_forever()


async def flood(port: str, size: str) -> None:
    """Answers every request on loopback with this many bytes."""
    body = b"x" * 99 + b"\n"

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError), contextlib.closing(writer):
            while await reader.readuntil(b"\r\n\r\n"):
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(whole))
                for start in range(0, len(whole), 65536):
                    writer.write(whole[start : start + 65536])
                    await writer.drain()

    whole = memoryview(body * (int(size) // len(body)))
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    await (await asyncio.start_server(answer, "127.0.0.1", int(port), backlog=4096)).serve_forever()


def command(name: str, *arguments: object) -> list[object]:
    return [sys.executable, "-ISP", __file__, name, *arguments]


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
