"""Name lookups that can hang without holding up other names, or the exit of the process."""

import asyncio
import contextlib
import socket
import threading
from concurrent.futures import Future
from typing import Any

from kubevitals.core import addresses

_under_way: dict[str, Future[list[Any]]] = {}


def _look_up(host: str, result: Future[list[Any]]) -> None:
    try:
        result.set_result(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        result.set_exception(socket.gaierror(socket.EAI_FAIL, getattr(error, "strerror", None) or str(error)))
    finally:
        with contextlib.suppress(KeyError):
            del _under_way[host]


async def resolve(host: str, port: int) -> list[Any]:
    """As getaddrinfo, with one daemon thread for each name. A shared pool would fill with hung lookups."""
    if addresses.is_ip(host):
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    if (result := _under_way.get(host)) is None:
        result = _under_way[host] = Future()
        result.set_running_or_notify_cancel()  # so that one caller's deadline cancels nobody else
        threading.Thread(target=_look_up, args=(host, result), daemon=True).start()
    found = await asyncio.wrap_future(result)
    return [(*kind, (address[0], port, *address[2:])) for *kind, address in found]
