"""Opens a connection by hand before gRPC does, because gRPC hides why one fails, and the certificate."""

import asyncio
import contextlib

from kubevitals.model import addresses
from kubevitals.model.reasons import Failure, Reason
from kubevitals.model.targets import Tls
from kubevitals.net.failures import classify, silence
from kubevitals.net.resolver import Resolver
from kubevitals.net.tls import tls_source

# With TLS 1.3 a server rejects a client's certificate only after the handshake, so we make it speak.
_HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"\0\0\0\4\0\0\0\0\0"


async def greet(url: str, tls: Tls | None, timeout: float) -> bytes | None:
    """The server's certificate, if it has one. Raises Failure."""
    address, resolved, writer = addresses.label(url), False, None
    try:
        async with asyncio.timeout(timeout):
            if addresses.is_socket(url):
                reader, writer = await asyncio.open_unix_connection(url.removeprefix("unix://"))
                return None
            host, port = addresses.split(url)
            *others, last = [each["host"] for each in await Resolver().resolve(host)]
            resolved = True
            for ip in others:
                with contextlib.suppress(OSError):
                    reader, writer = await asyncio.open_connection(ip, port)
                    break
            else:
                reader, writer = await asyncio.open_connection(last, port)
            assert writer
            if tls is None:
                return None
            await writer.start_tls(tls_source(tls).context(), server_hostname=tls.server_name or host)
            certificate: bytes = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
            await _expect_welcome(reader, writer, address)
            return certificate
    except TimeoutError:
        raise silence(address, timeout, resolved=resolved, connected=writer is not None) from None
    except OSError as error:
        raise classify(error, address) from None
    finally:
        if writer:
            writer.transport.abort()


async def _expect_welcome(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, address: str) -> None:
    writer.write(_HTTP2_PREFACE)
    with contextlib.suppress(OSError):
        if await reader.read(1):
            return
    raise Failure(
        Reason.TLS_ERROR, f"{address} hung up after the handshake: it rejects our client certificate"
    )
