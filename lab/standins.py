"""Small servers for what has no package here or cannot run. Each runs as its own process."""

import asyncio
import contextlib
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


async def socks_proxy(port: str) -> None:
    """SOCKS5 on loopback, to IPv4 addresses, with no password."""

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError):
            await reader.readexactly((await reader.readexactly(2))[1])
            writer.write(b"\5\0")
            request = await reader.readexactly(10)
            host = ".".join(map(str, request[4:8]))
            far_reader, far_writer = await asyncio.open_connection(host, int.from_bytes(request[8:]))
            writer.write(b"\5\0\0\1" + bytes(6))
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    await (await asyncio.start_server(relay, "127.0.0.1", int(port))).serve_forever()


def command(name: str, *arguments: object) -> list[object]:
    return [sys.executable, "-ISP", __file__, name, *arguments]


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](*sys.argv[2:]))
