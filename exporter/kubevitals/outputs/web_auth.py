"""TLS, client certificates and passwords on the port of kubevitals, following their files."""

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
_BCRYPT_BYTES = 72  # it ignores the rest
_MOST_WAITING = 32  # strangers' guesses queue no deeper than this


def _pems(tls: ServerTls) -> Pems:
    def read(file: Path | None, text: str) -> bytes | None:
        return read_pem(file or text.encode() or None)

    return read(tls.client_ca_file, tls.client_ca), read(tls.cert_file, tls.cert), read(tls.key_file, tls.key)


def _handshake(settings: WebSettings) -> object:
    """What cannot change while the port is open."""
    tls = settings.tls_server_config
    if tls is None:
        return None
    return tls.verifies_clients, tls.min_version, tls.max_version, tls.openssl_ciphers, tls.openssl_curve


class WebAuth:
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
        self._tokens, self._refilled_at = float(self.settings.rate_limit.burst), time.monotonic()
        if not (self.settings.tls_server_config or self.settings.basic_auth_users):
            log.warning("%s sets neither TLS nor passwords, so the port is open to anyone", path)

    def _load(self, *, again: bool = False) -> None:
        settings = read_document(self._path, WebSettings, again=again and self.settings != WebSettings())
        if _handshake(settings) != _handshake(self.settings):
            raise ConfigError(
                f"{self._path}: only certificates and passwords can change; the rest of TLS needs a restart"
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
        only_tls13 = tls.min_version == "TLS13" or (tls.cipher_suites and not tls.openssl_ciphers)
        context.minimum_version = ssl.TLSVersion.TLSv1_3 if only_tls13 else ssl.TLSVersion.TLSv1_2
        if tls.max_version == "TLS12":
            context.maximum_version = ssl.TLSVersion.TLSv1_2
        if tls.openssl_ciphers:
            context.set_ciphers(tls.openssl_ciphers)
        if tls.openssl_curve:
            context.set_ecdh_curve(tls.openssl_curve)
        if not tls.prefer_server_cipher_suites:
            context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
        if tls.verifies_clients and pems[0] is None:
            context.load_default_certs(ssl.Purpose.CLIENT_AUTH)
        # A resumed session would outlive the CA that admitted it.
        context.options |= ssl.OP_NO_TICKET
        context.num_tickets = 0
        # The kubelet's probes bring no certificate, so one is demanded for each route, not in the handshake.
        context.verify_mode = ssl.CERT_OPTIONAL if tls.verifies_clients else ssl.CERT_NONE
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
            self._load(again=True)
            self._error = ""
        except (ConfigError, OSError) as error:
            if str(error) != self._error:
                log.error("keeping the old web settings: %s", error)
            self._error = str(error)

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._refresh()
        if request.path not in OWN_PROBES:
            self._check_rate()
            self._check_certificate(request)
            if self.settings.basic_auth_users and not await self._has_password(request):
                raise web.HTTPUnauthorized(headers={"WWW-Authenticate": 'Basic realm="kubevitals"'})
        return await handler(request)

    def _check_rate(self) -> None:
        limit, now = self.settings.rate_limit, time.monotonic()
        if limit.interval:
            self._tokens = min(self._tokens + (now - self._refilled_at) / limit.interval, limit.burst)
            self._refilled_at = now
            if self._tokens < 1:
                raise web.HTTPTooManyRequests()
            self._tokens -= 1

    def _check_certificate(self, request: web.Request) -> None:
        tls = self.settings.tls_server_config
        if tls is None or not tls.verifies_clients:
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
        if proof not in self._accepted:
            await self._verify(password, hashed, proof if known else None)
        return proof in self._accepted

    async def _verify(self, password: bytes, hashed: bytes, proof: bytes | None) -> None:
        import bcrypt

        if self._waiting >= _MOST_WAITING:
            raise web.HTTPTooManyRequests()
        self._waiting += 1
        try:
            async with self._hashing:  # slow by design, so one at a time and off the loop
                is_right = proof in self._accepted or await asyncio.to_thread(
                    bcrypt.checkpw, password, hashed
                )
                if is_right and proof:
                    self._accepted.add(proof)
        except ValueError:
            log.error("basic_auth_users holds a hash that bcrypt cannot read")
        finally:
            self._waiting -= 1
