"""HTTP to one server: no redirects, no decompression, a size limit, one deadline for the exchange."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any, Self

import aiohttp
from aiohttp.connector import Connection
from msgspec import Struct
from yarl import URL

from kubevitals import __version__
from kubevitals.model import addresses, limits
from kubevitals.model.reasons import Failure, Reason
from kubevitals.net.failures import classify, silence
from kubevitals.net.resolver import Resolver

_HEADERS = {"User-Agent": f"kubevitals/{__version__}", "Accept-Encoding": "identity"}


class Request(Struct, frozen=True, kw_only=True):
    url: str
    method: str = "GET"
    headers: Mapping[str, str] = {}
    body: bytes | None = None
    context: ssl.SSLContext | None = None
    server_name: str | None = None


class Response(Struct, frozen=True):
    status: int
    headers: Mapping[str, str]
    body: bytes | bytearray
    certificate: bytes | None = None

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


class _Incoming(aiohttp.ClientResponse):
    """Notes the certificate early: a short reply has let go of its connection before we see it."""

    certificate: bytes | None = None

    async def start(self, connection: Connection) -> Self:
        if connection.transport and (tls := connection.transport.get_extra_info("ssl_object")):
            self.certificate = tls.getpeercert(binary_form=True)
        await super().start(connection)
        return self


class Channel:
    """Connections are kept between requests, and made again after `close`."""

    def __init__(self, url: str, proxy: str | None = None) -> None:
        self.address = addresses.label(url)
        self._proxy = proxy
        # The library's own cache is smaller than our round of targets. This one goes with its target.
        self._parsed = lru_cache(maxsize=1)(URL)
        self._session: aiohttp.ClientSession | None = None
        self._socket: socket.socket | None = None
        self._under_way: set[Callable[[Failure], None]] = set()

    async def fetch(self, request: Request, timeout: float, limit: int = limits.REPLY_BYTES) -> Response:
        """Raises Failure."""
        async with self.stream(request, timeout) as (incoming, _):
            return await self.read(incoming, limit)

    async def read(self, incoming: aiohttp.ClientResponse, limit: int = limits.REPLY_BYTES) -> Response:
        body = bytearray()
        while chunk := await incoming.content.readany():
            body += chunk
            if len(body) > limit:
                incoming.close()
                size = f"{limit // limits.MIB} MiB"
                raise Failure(Reason.REPLY_TOO_LARGE, f"{self.address} sent more than the limit of {size}")
        return Response(incoming.status, incoming.headers, body, getattr(incoming, "certificate", None))

    @contextlib.asynccontextmanager
    async def stream(
        self, request: Request, timeout: float
    ) -> AsyncIterator[tuple[aiohttp.ClientResponse, asyncio.TimerHandle]]:
        """The reply as it arrives, and the deadline's timer, for a long-lived stream to cancel."""
        overdue: list[Failure] = []

        def give_up(failure: Failure) -> None:
            if not overdue:
                overdue.append(failure)
                deadline.reschedule(0)

        # The socket is looked at first, because cancelling the request closes it.
        timer = asyncio.get_running_loop().call_later(timeout, lambda: give_up(self._silence(timeout)))
        self._under_way.add(give_up)
        try:
            async with asyncio.timeout(None) as deadline:
                with self._naming_failures():
                    async with self._send(request) as incoming:
                        yield incoming, timer
        except TimeoutError:
            raise overdue[0] from None
        finally:
            timer.cancel()
            self._under_way.discard(give_up)

    def _send(self, request: Request) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        self._session = self._session or self._open()
        return self._session.request(
            request.method,
            self._parsed(request.url),
            headers=request.headers,
            data=request.body,
            ssl=request.context or True,
            server_hostname=request.server_name,
            allow_redirects=False,
            proxy=None if self._is_socks else self._proxy,
        )

    @contextlib.contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            from_proxy = type(error).__module__.startswith(("aiohttp_socks", "python_socks"))
            if from_proxy or isinstance(
                error, aiohttp.ClientProxyConnectionError | aiohttp.ClientHttpProxyError
            ):
                raise Failure(Reason.UNREACHABLE, f"no way to {self.address} through the proxy") from None
            if isinstance(error, aiohttp.ClientError | OSError):
                raise classify(error, self.address) from None
            raise

    @property
    def _is_socks(self) -> bool:
        return (self._proxy or "").startswith("socks")

    def _open(self) -> aiohttp.ClientSession:
        connector: aiohttp.BaseConnector
        if self._proxy and self._is_socks:
            from aiohttp_socks import ProxyConnector

            connector = ProxyConnector.from_url(self._proxy, limit=0, rdns=True)
        else:
            connector = aiohttp.TCPConnector(
                limit=0,
                resolver=Resolver(),
                use_dns_cache=False,
                keepalive_timeout=75,
                socket_factory=self._new_socket,
            )
        return aiohttp.ClientSession(
            connector=connector,
            headers=_HEADERS,
            response_class=_Incoming,
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    def _new_socket(self, address: tuple[Any, ...]) -> socket.socket:
        self._socket = socket.socket(*address[:3])
        return self._socket

    def _silence(self, seconds: float) -> Failure:
        connected = False
        if self._socket and not self._proxy:
            with contextlib.suppress(OSError):
                connected = bool(self._socket.getpeername())
        return silence(self.address, seconds, resolved=bool(self._socket or self._proxy), connected=connected)

    async def close(self) -> None:
        # aiohttp would leave them waiting on a connection that no longer exists.
        for give_up in self._under_way:
            give_up(Failure(Reason.CONNECTION_LOST, f"we gave up on {self.address}"))
        session, self._session, self._socket = self._session, None, None
        if session:
            await session.close()
