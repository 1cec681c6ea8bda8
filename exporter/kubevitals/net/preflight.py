"""Opens a connection by hand before gRPC does, because gRPC hides why one fails, and the certificate."""

import asyncio
import contextlib
import ssl

from kubevitals.model import addresses
from kubevitals.model.reasons import Failure, Phase, Reason
from kubevitals.net.dial import Progress, connect_socket
from kubevitals.net.failures import classify, silence

# With TLS 1.3 a server rejects a client's certificate only after the handshake, so make it answer.
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"


async def tls_preflight(url: str, context: ssl.SSLContext | None, name: str, timeout: float) -> bytes | None:
    """The server's certificate, if it has one. Raises Failure."""
    address, progress, writer = addresses.label(url), Progress(Phase.CONNECTING), None
    try:
        async with asyncio.timeout(timeout):
            if addresses.is_socket(url):
                reader, writer = await asyncio.open_unix_connection(addresses.socket_path(url))
            else:
                connected = await connect_socket(*addresses.split(url), progress)
                reader, writer = await asyncio.open_connection(sock=connected)
            if context is None:
                return None
            progress.phase = Phase.HANDSHAKE
            await writer.start_tls(context, server_hostname=name)
            certificate: bytes = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
            await _expect_answer(reader, writer, address)
            return certificate
    except TimeoutError:
        raise silence(address, timeout, progress.phase) from None
    except OSError as error:
        raise classify(error, address, progress.phase) from None
    finally:
        if writer:
            writer.transport.abort()


async def _expect_answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, address: str) -> None:
    writer.write(_HTTP2_PREFACE)
    with contextlib.suppress(OSError):
        if await reader.read(1):
            return
    raise Failure(Reason.TLS_ERROR, f"{address} rejects the client certificate of kubevitals")
