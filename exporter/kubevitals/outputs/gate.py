"""TLS, client certificates and passwords on our own port, following their files."""

import asyncio
import base64
import hashlib
import logging
import ssl
import time
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from kubevitals.config.documents import read_document
from kubevitals.config.errors import ConfigError
from kubevitals.config.web import ServerTls, WebSettings
from kubevitals.net.tls import REREAD_SECONDS, Pems, load_pems, read_pem
from kubevitals.outputs.routes import OWN_PROBES

log = logging.getLogger(__name__)
_VERSIONS = {"TLS12": ssl.TLSVersion.TLSv1_2, "TLS13": ssl.TLSVersion.TLSv1_3}
_BCRYPT_BYTES = 72  # it ignores the rest
_MOST_WAITING = 32  # strangers' guesses queue no deeper than this


def _pems(tls: ServerTls) -> Pems:
    def read(file: Path | None, text: str) -> bytes | None:
        return read_pem(file or text.encode() or None)

    return read(tls.client_ca_file, tls.client_ca), read(tls.cert_file, tls.cert), read(tls.key_file, tls.key)


def _handshake(settings: WebSettings) -> object:
    """What is fixed once we listen."""
    tls = settings.tls_server_config
    return tls and (tls.client_auth_type == "NoClientCert", tls.min_version, tls.max_version)


class Gate:
    def __init__(self, path: Path) -> None:
        """Raises ConfigError."""
        self._path = path
        self.settings = read_document(path, WebSettings)
        self._pems: Pems | None = None
        self._current: ssl.SSLContext | None = None
        self._error = ""
        self._read_at = time.monotonic()
        self._accepted: set[bytes] = set()
        self._hashing, self._waiting = asyncio.Lock(), 0
        self._load()
        self.listening_context = self._current

    def _load(self) -> None:
        settings = read_document(self._path, WebSettings)
        if _handshake(settings) != _handshake(self.settings):
            raise ConfigError(
                f"{self._path}: switching TLS, its versions or client certificates needs a restart"
            )
        if tls := settings.tls_server_config:
            try:
                if (pems := _pems(tls)) != self._pems:
                    self._current, self._pems = self._context(tls, pems), pems
            except OSError as error:
                raise ConfigError(f"{self._path}: cannot read {error.filename}: {error.strerror}") from None
            except ValueError as error:
                raise ConfigError(f"{self._path}: {error}") from None
        if settings != self.settings:
            self._accepted.clear()
        self.settings = settings

    def _context(self, tls: ServerTls, pems: Pems) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version, context.maximum_version = (
            _VERSIONS[tls.min_version],
            _VERSIONS[tls.max_version],
        )
        # A resumed session would outlive the CA that admitted it.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        # The kubelet's probes bring no certificate, so one is demanded for each route, not in the handshake.
        context.verify_mode = ssl.CERT_NONE if tls.client_auth_type == "NoClientCert" else ssl.CERT_OPTIONAL
        context.sni_callback = self._use_current
        load_pems(context, pems)
        return context

    def _use_current(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        self._refresh()
        assert self._current
        connection.context = self._current

    def _refresh(self) -> None:
        if time.monotonic() - self._read_at < REREAD_SECONDS:
            return
        self._read_at = time.monotonic()
        try:
            if not self._path.is_file() or self._path.stat().st_size == 0:
                raise ConfigError(
                    f"{self._path} is missing or empty"
                )  # being rewritten, not a wish for no password
            self._load()
            self._error = ""
        except (ConfigError, OSError) as error:
            if str(error) != self._error:
                log.error("keeping the old web settings: %s", error)
            self._error = str(error)

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._refresh()
        if request.path not in OWN_PROBES:
            self._check_certificate(request)
            if self.settings.basic_auth_users and not await self._has_password(request):
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="kubevitals"'})
        return await handler(request)

    def _check_certificate(self, request: web.Request) -> None:
        tls = self.settings.tls_server_config
        if tls is None or tls.client_auth_type == "NoClientCert":
            return
        certificate = request.get_extra_info("peercert")
        if not certificate and (
            tls.client_auth_type == "RequireAndVerifyClientCert" or tls.client_allowed_sans
        ):
            raise web.HTTPForbidden(text="a client certificate is required\n")
        names = {value for _, value in (certificate or {}).get("subjectAltName", ())}
        if tls.client_allowed_sans and names.isdisjoint(tls.client_allowed_sans):
            raise web.HTTPForbidden(text="this client certificate is not allowed\n")

    async def _has_password(self, request: web.Request) -> bool:
        import bcrypt

        scheme, _, encoded = request.headers.get("Authorization", "").partition(" ")
        try:
            user, colon, password = base64.b64decode(encoded).partition(b":")
        except ValueError:
            return False
        if scheme.lower() != "basic" or not colon:
            return False
        users = self.settings.basic_auth_users
        known = users.get(user.decode(errors="replace"))
        # A stranger's name costs the same time as a user's.
        hashed, password = (known or next(iter(users.values()))).encode(), password[:_BCRYPT_BYTES]
        proof = hashlib.sha256(b":".join((user, hashed, password))).digest()
        if proof in self._accepted:
            return True
        if self._waiting >= _MOST_WAITING:
            raise web.HTTPTooManyRequests()
        self._waiting += 1
        try:
            async with self._hashing:  # slow by design, so one at a time and off the loop
                if proof in self._accepted or (
                    await asyncio.to_thread(bcrypt.checkpw, password, hashed) and known
                ):
                    self._accepted.add(proof)
        except ValueError:
            log.error("basic_auth_users holds a hash that bcrypt cannot read")
        finally:
            self._waiting -= 1
        return proof in self._accepted
