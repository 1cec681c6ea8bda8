"""Requests to whichever apiserver works."""

import contextlib
import logging
from collections.abc import AsyncIterator, Sequence
from typing import TypeVar

import aiohttp
import msgspec

from kubevitals.kube.connection import ClusterClock, Connection, Rejection
from kubevitals.kube.kubeconfig import Access
from kubevitals.model import limits
from kubevitals.model.reasons import Failure, Reason
from kubevitals.net.http import Response

log = logging.getLogger(__name__)
T = TypeVar("T")
_SERVER_FAULTS = (
    Reason.REFUSED,
    Reason.TIMEOUT,
    Reason.UNREACHABLE,
    Reason.CONNECTION_LOST,
    Reason.DNS_ERROR,
)


def decode(data: bytes | bytearray | msgspec.Raw, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Failure(Reason.BAD_REPLY, f"the apiserver's reply cannot be read: {error}") from None


class Client:
    """Starts with the kubeconfig's server, and moves on to a discovered one when that fails."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.clock = ClusterClock()
        self.alternates: Sequence[str] = ()
        self._server: str | None = None
        self._connection = Connection(access)

    async def request(
        self, path: str, timeout: float, *, method: str = "GET", body: object = None
    ) -> Response:
        """A successful reply. Raises Failure, or its subclass Rejection."""
        async with self._current() as connection:
            limit = limits.API_PAGE_BYTES
            return self._accept(await connection.fetch(path, timeout, method=method, body=body, limit=limit))

    @contextlib.asynccontextmanager
    async def stream(self, path: str, timeout: float) -> AsyncIterator[aiohttp.StreamReader]:
        """The body of a successful reply; the deadline covers only its start."""
        async with self._current() as connection, connection.stream(path, timeout) as (incoming, timer):
            if incoming.status != 200:
                raise Rejection(await connection.channel.read(incoming))
            timer.cancel()
            yield incoming.content

    def _accept(self, response: Response) -> Response:
        self.clock.note(response.headers.get("Date"))
        if not 200 <= response.status < 300:
            raise Rejection(response)
        return response

    @contextlib.asynccontextmanager
    async def _current(self) -> AsyncIterator[Connection]:
        connection = self._connection
        try:
            yield connection
        except Failure as failure:
            its_fault = (
                failure.code >= 500 if isinstance(failure, Rejection) else failure.reason in _SERVER_FAULTS
            )
            mistrusted = failure.reason in (Reason.TLS_ERROR, Reason.CERTIFICATE_EXPIRED)
            if connection is self._connection and (its_fault or mistrusted):
                await self._move_on()
            raise

    async def _move_on(self) -> None:
        """Closing the old connection also wakes the watches that would wait on it in silence."""
        servers = [None, *self.alternates]
        position = servers.index(self._server) if self._server in servers else 0
        if (following := servers[(position + 1) % len(servers)]) != self._server:
            log.info("trying the apiserver at %s", following or "the kubeconfig's address")
        old, self._server, self._connection = self._connection, following, Connection(self.access, following)
        await old.close()

    async def close(self) -> None:
        await self._connection.close()
