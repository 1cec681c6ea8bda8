"""Names what went wrong with a connection, without repeating its URL."""

import errno
import socket
import ssl
from collections.abc import Iterator

import aiohttp

from kubevitals.core.reasons import Failure, Phase, Reason

_EXPIRED = 10
_WRONG_NAME = (62, 64)
_WRONG_ISSUER = (2, 7, 18, 19, 20, 21)
_NO_ROUTE = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EPERM, errno.EACCES, errno.EADDRNOTAVAIL)
_OUT_OF_RESOURCES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class Untrusted(Failure):
    """The certificate is not from the CA, or not for the name. Every TLS client would refuse it."""


class WrongName(Untrusted):
    """The certificate is from the right CA, and for another name."""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def classify(error: Exception, address: str, phase: Phase) -> Failure:
    for cause in reversed(list(_causes(error))):
        if failure := _tls_failure(cause, address) or _socket_failure(cause, address):
            failure.phase = phase
            return failure
    if isinstance(error, aiohttp.ClientResponseError):
        return Failure(Reason.BAD_REPLY, f"{address} does not answer in HTTP", phase)
    if phase is Phase.CONNECTING:
        return Failure(Reason.UNREACHABLE, f"cannot connect to {address}", phase)
    return Failure(Reason.CONNECTION_LOST, f"{address} closed the connection", phase)


def _tls_failure(error: BaseException, address: str) -> Failure | None:
    if isinstance(error, ssl.SSLCertVerificationError) and hasattr(error, "verify_code"):
        if error.verify_code == _EXPIRED:
            return Failure(Reason.CERTIFICATE_EXPIRED, f"the certificate of {address} has expired")
        kinds = dict.fromkeys(_WRONG_ISSUER, Untrusted) | dict.fromkeys(_WRONG_NAME, WrongName)
        kind = kinds.get(error.verify_code, Failure)
        return kind(Reason.TLS_ERROR, f"cannot verify {address}: {error.verify_message}")
    if isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError | ssl.SSLZeroReturnError):
        what = (getattr(error, "reason", None) or "no detail").lower().replace("_", " ")
        return Failure(Reason.TLS_ERROR, f"TLS with {address} failed: {what}")
    return None


def _socket_failure(error: BaseException, address: str) -> Failure | None:
    if isinstance(error, socket.gaierror):
        return Failure(Reason.DNS_ERROR, f"cannot resolve {address}: {error.strerror}")
    number = None if isinstance(error, ssl.SSLError) else getattr(error, "errno", None)
    if number in (errno.ECONNREFUSED, errno.ENOENT):
        return Failure(Reason.REFUSED, f"{address} refused the connection")
    if number in _NO_ROUTE:
        return Failure(Reason.UNREACHABLE, f"no route to {address}")
    if number in _OUT_OF_RESOURCES:
        return Failure(
            Reason.PROBE_ERROR, f"kubevitals is out of files or memory ({errno.errorcode[number]})"
        )
    return None


def timed_out(address: str, seconds: float, phase: Phase) -> Failure:
    """The failure for a deadline that passed, by how far the request had come."""
    if phase is Phase.RESOLVING:
        return Failure(Reason.DNS_ERROR, f"no answer from DNS for {address} in {seconds:g} s", phase)
    if phase is Phase.CONNECTING:
        return Failure(Reason.UNREACHABLE, f"no connection to {address} in {seconds:g} s", phase)
    step = "TLS handshake" if phase is Phase.HANDSHAKE else "request"
    detail = f"connected to {address}, but the {step} timed out after {seconds:g} s"
    return Failure(Reason.TIMEOUT, detail, phase)
