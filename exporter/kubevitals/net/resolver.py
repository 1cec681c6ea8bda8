"""Name lookups that can hang without holding up other names, or our exit."""

import asyncio
import contextlib
import socket
import threading
from concurrent.futures import Future
from typing import Any

from aiohttp.abc import AbstractResolver, ResolveResult

_under_way: dict[str, Future[list[Any]]] = {}


def _look_up(host: str, result: Future[list[Any]]) -> None:
    try:
        result.set_result(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        result.set_exception(socket.gaierror(socket.EAI_FAIL, getattr(error, "strerror", None) or str(error)))
    finally:
        with contextlib.suppress(KeyError):
            del _under_way[host]


class Resolver(AbstractResolver):
    """One daemon thread for each name being looked up. A shared pool would fill with the hung ones."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        if (result := _under_way.get(host)) is None:
            result = _under_way[host] = Future()
            result.set_running_or_notify_cancel()  # so that one caller's deadline cancels nobody else
            threading.Thread(target=_look_up, args=(host, result), daemon=True).start()
        flags = socket.AI_NUMERICHOST | socket.AI_NUMERICSERV
        return [
            ResolveResult(hostname=host, host=address[0], port=port, family=found, proto=proto, flags=flags)
            for found, _, proto, _, address in await asyncio.wrap_future(result)
        ]

    async def close(self) -> None:
        """It holds nothing."""
