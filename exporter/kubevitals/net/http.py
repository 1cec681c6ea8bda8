"""HTTP to one server: no redirects, no decompression, a size limit, one deadline for the exchange."""

import asyncio
import base64
import contextlib
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Self

import aiohttp
from aiohttp.connector import Connection
from msgspec import Struct
from multidict import CIMultiDict
from yarl import URL

from kubevitals import __version__
from kubevitals.core import addresses, limits
from kubevitals.core.reasons import Failure, Phase, Reason
from kubevitals.net.deadline import Deadline, handshake_turn
from kubevitals.net.dial import Connected, Progress, dial
from kubevitals.net.excerpt import Excerpt
from kubevitals.net.failures import classify, timed_out
from kubevitals.net.preflight import with_expired_certificate

_HEADERS = {"User-Agent": f"kubevitals/{__version__}", "Accept-Encoding": "identity"}
# Thousands of targets can all answer at once, so each may hold only this much unread data.
PROBE_BUFFER = 8 * 1024
_current_request: ContextVar[tuple[Progress, Deadline]] = ContextVar("request")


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
    """Notes the certificate early: a short reply has released its connection before the caller sees it."""

    certificate: bytes | None = None

    async def start(self, connection: Connection) -> Self:
        if connection.transport and (tls := connection.transport.get_extra_info("ssl_object")):
            self.certificate = tls.getpeercert(binary_form=True)
        await super().start(connection)
        return self


class _Connector(aiohttp.BaseConnector):
    """aiohttp's pool, over connections from `dial`."""

    def __init__(self, proxy: str | None, receive_buffer: int | None) -> None:
        super().__init__(limit=0, keepalive_timeout=75)
        self._proxy, self._receive_buffer = proxy, receive_buffer
        # All watches of a dead cluster retry together. They must not fill the queue that others wait in.
        self._one_in_queue = asyncio.Lock()

    async def _create_connection(self, req: aiohttp.ClientRequest, traces: Any, timeout: Any) -> Connected:
        (progress, deadline), url = _current_request.get(), req.proxy or req.url
        assert url.raw_host and url.port
        context = None
        if url.scheme == "https":
            context = req.ssl if isinstance(req.ssl, ssl.SSLContext) else ssl.create_default_context()
            with deadline.paused():
                async with self._one_in_queue:
                    await handshake_turn()
        protocol = await dial(
            url.raw_host,
            url.port,
            progress,
            context=context,
            server_name=(req.server_hostname or url.raw_host).rstrip("."),
            proxy=None if req.proxy else self._proxy,
            receive_buffer=self._receive_buffer,
        )
        progress.phase = Phase.SENT
        return protocol


class Channel:
    """Connections are kept between requests, and made again after `close`."""

    def __init__(self, url: str, proxy: str | None = None, *, buffer: int | None = PROBE_BUFFER) -> None:
        self.address = addresses.label(url)
        self._proxy, self._buffer = proxy, buffer
        # The library's own cache is smaller than one round of targets. This one goes with its target.
        self._parsed = lru_cache(maxsize=1)(URL)
        self._session: aiohttp.ClientSession | None = None
        self._under_way: set[Callable[[Failure], None]] = set()

    async def fetch(
        self, request: Request, timeout: float, keep: re.Pattern[bytes] | None = None
    ) -> Response:
        """Raises Failure."""
        async with self.stream(request, timeout) as (incoming, _):
            return await self.read(incoming, keep=keep)

    async def read(
        self,
        incoming: aiohttp.ClientResponse,
        limit: int = limits.REPLY_BYTES,
        keep: re.Pattern[bytes] | None = None,
    ) -> Response:
        """With `keep`, the body is only its start and the later lines that match."""
        body, size = Excerpt(keep), 0
        while chunk := await incoming.content.readany():
            body.feed(chunk)
            size += len(chunk)
            if size > limit:
                incoming.close()
                most = f"{limit // limits.MIB} MiB"
                raise Failure(Reason.REPLY_TOO_LARGE, f"{self.address} sent more than the limit of {most}")
        certificate = getattr(incoming, "certificate", None)
        return Response(incoming.status, incoming.headers, body.finish(), certificate)

    @contextlib.asynccontextmanager
    async def stream(
        self, request: Request, timeout: float
    ) -> AsyncIterator[tuple[aiohttp.ClientResponse, Deadline]]:
        """The reply as it arrives, and its deadline, for a long-lived stream to cancel."""
        overdue: list[Failure] = []
        progress = Progress(Phase.SENT)  # a kept connection skips the earlier phases

        def give_up(failure: Failure) -> None:
            if not overdue:
                overdue.append(failure)
                deadline.reschedule(0)

        timer = Deadline(timeout, lambda: give_up(timed_out(self.address, timeout, progress.phase)))
        _current_request.set((progress, timer))
        self._under_way.add(give_up)
        try:
            async with asyncio.timeout(None) as deadline, self._send(request) as incoming:
                yield incoming, timer
        except (aiohttp.ClientError, OSError) as error:
            failure = overdue[0] if overdue else classify(error, self.address, progress.phase)
            if not self._proxy:
                await with_expired_certificate(
                    failure, request.url, request.server_name or addresses.split(request.url)[0]
                )
            raise failure from None
        except RuntimeError:  # aiohttp's word for a read that comes just after close()
            if overdue:
                raise overdue[0] from None
            raise
        finally:
            timer.cancel()
            self._under_way.discard(give_up)

    def _send(self, request: Request) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientResponse]:
        self._session = self._session or self._open()
        url, headers, forward_to = self._parsed(request.url), request.headers, None
        if self._proxy and self._proxy.startswith("http") and url.scheme == "http":
            # Proxies forward plain HTTP, and often refuse CONNECT for it.
            forward_to = URL(self._proxy)
            headers = CIMultiDict(headers, **_proxy_login(forward_to))
        return self._session.request(
            request.method,
            url,
            headers=headers,
            data=request.body,
            ssl=request.context or True,
            server_hostname=request.server_name,
            allow_redirects=False,
            proxy=forward_to,
        )

    def _open(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=_Connector(self._proxy, self._buffer),
            headers=_HEADERS,
            response_class=_Incoming,
            auto_decompress=False,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=self._buffer or 64 * 1024,
        )

    async def close(self) -> None:
        # aiohttp would leave them waiting on a connection that no longer exists.
        for give_up in self._under_way:
            give_up(Failure(Reason.CONNECTION_LOST, f"kubevitals closed its connection to {self.address}"))
        session, self._session = self._session, None
        if session:
            await session.close()


def _proxy_login(proxy: URL) -> dict[str, str]:
    login = base64.b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
    return {"Proxy-Authorization": f"Basic {login}"} if proxy.user else {}
