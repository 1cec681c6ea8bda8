"""Our own port."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from pathlib import Path

from aiohttp import web

from kubevitals.config.errors import ConfigError
from kubevitals.outputs.gate import Gate
from kubevitals.outputs.routes import Routes

IDLE_SECONDS = 120
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


def parse_listen_address(address: str) -> tuple[str | None, int]:
    """`:10370` is every interface, of both address families."""
    host, colon, port = address.strip().rpartition(":")
    if not (colon and port.isdecimal() and len(port) < 6 and int(port) < 65536):
        raise ConfigError(
            f"--web.listen-address: {address!r} is not host:port, as in :10370 or 127.0.0.1:10370"
        )
    return host.strip("[]") or None, int(port)


@contextlib.asynccontextmanager
async def listening(address: str, routes: Routes, web_config: Path | None) -> AsyncIterator[None]:
    host, port = parse_listen_address(address)
    gate = Gate(web_config) if web_config else None

    async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)
        response.headers.update(gate.settings.http_server_config.headers if gate else {})

    app = web.Application(middlewares=[gate.admit] if gate else [])
    app.add_routes(routes.table())
    app.on_response_prepare.append(add_headers)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, keepalive_timeout=IDLE_SECONDS)
    await runner.setup()
    assert runner.server
    try:
        tls = gate.listening_context if gate else None
        server = await asyncio.get_running_loop().create_server(
            runner.server, host, port, ssl=tls, backlog=512
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ConfigError(f"--web.listen-address: cannot listen on {address}: {cause}") from None
    try:
        yield
    finally:
        server.close()
        await runner.cleanup()
