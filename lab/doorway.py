"""Lets a browser outside the sandbox reach one server inside it.

A socket stays in the network namespace in which it was made. So the launcher listens on the
machine's loopback before it enters the sandbox, and the program inside inherits that socket.
"""

import asyncio
import os
import socket
import threading

from lab.standins import pipe

VARIABLE = "LAB_DOORWAY"
PORT = 10370


def open_doorway() -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", PORT))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    listener.set_inheritable(True)
    os.environ[VARIABLE] = str(listener.fileno())
    return listener


def offer(address: str) -> str:
    """Relay the doorway to `host:port`, and return the URL to use outside."""
    listener = socket.socket(fileno=int(os.environ[VARIABLE]))
    host, _, port = address.rpartition(":")

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(host, int(port))
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async def serve() -> None:
        await (await asyncio.start_server(relay, sock=listener)).serve_forever()

    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    threading.Thread(target=lambda: asyncio.run(serve()), daemon=True).start()
    return url
