"""Names what went wrong with a connection, without repeating its URL."""

import errno
import socket
import ssl
from collections.abc import Iterator

import aiohttp

from kubevitals.model.reasons import Failure, Reason

_EXPIRED = 10
_WRONG_NAME = (62, 64)
_NO_ROUTE = (errno.EHOSTUNREACH, errno.ENETUNREACH, errno.EPERM, errno.EACCES, errno.EADDRNOTAVAIL)
_OUR_OWN = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class WrongName(Failure):
    """The certificate is from the right CA, and for another name."""


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def classify(error: Exception, address: str) -> Failure:
    for cause in reversed(list(_causes(error))):
        number = getattr(cause, "errno", None)
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_code"):
            if cause.verify_code == _EXPIRED:
                return Failure(Reason.CERTIFICATE_EXPIRED, f"the certificate of {address} has expired")
            kind = WrongName if cause.verify_code in _WRONG_NAME else Failure
            return kind(Reason.TLS_ERROR, f"cannot verify {address}: {cause.verify_message}")
        if isinstance(cause, ssl.SSLError) and not isinstance(
            cause, ssl.SSLEOFError | ssl.SSLZeroReturnError
        ):
            what = (getattr(cause, "reason", None) or "no detail").lower().replace("_", " ")
            return Failure(Reason.TLS_ERROR, f"TLS with {address} failed: {what}")
        if isinstance(cause, socket.gaierror):
            return Failure(Reason.DNS_ERROR, f"cannot resolve {address}: {cause.strerror}")
        if number in (errno.ECONNREFUSED, errno.ENOENT):
            return Failure(Reason.REFUSED, f"{address} refused the connection")
        if number in _NO_ROUTE:
            return Failure(Reason.UNREACHABLE, f"no route to {address}")
        if number in _OUR_OWN:
            return Failure(Reason.PROBE_ERROR, f"we are out of resources ({errno.errorcode[number]})")
    if isinstance(error, aiohttp.ClientResponseError):
        return Failure(Reason.BAD_REPLY, f"{address} does not answer in HTTP")
    return Failure(Reason.CONNECTION_LOST, f"{address} hung up")


def silence(address: str, seconds: float, *, resolved: bool, connected: bool) -> Failure:
    """The failure for a deadline that passed, by how far we had come."""
    if connected:
        return Failure(Reason.TIMEOUT, f"{address} took the connection but gave no answer in {seconds:g} s")
    if resolved:
        return Failure(Reason.UNREACHABLE, f"no connection to {address} in {seconds:g} s")
    return Failure(Reason.DNS_ERROR, f"no answer from DNS for {address} in {seconds:g} s")
