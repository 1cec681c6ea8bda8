"""--web.config.file: the part of Prometheus's exporter-toolkit format that kubevitals supports."""

import re
from pathlib import Path
from typing import Literal

from kubevitals.core.durations import Duration
from kubevitals.core.section import Section

_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{53}")
_HEADERS = (
    "content-security-policy",
    "strict-transport-security",
    "x-content-type-options",
    "x-frame-options",
    "x-xss-protection",
)
_TLS13_SUITES = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")
# Go's name for each suite of TLS 1.2 that it counts as secure, and OpenSSL's.
_SUITES = {
    f"TLS_ECDHE_{key}_WITH_{go}": f"ECDHE-{key}-{openssl}"
    for key in ("ECDSA", "RSA")
    for go, openssl in (
        ("AES_128_GCM_SHA256", "AES128-GCM-SHA256"),
        ("AES_256_GCM_SHA384", "AES256-GCM-SHA384"),
        ("CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305"),
        ("AES_128_CBC_SHA", "AES128-SHA"),
        ("AES_256_CBC_SHA", "AES256-SHA"),
    )
}
# Those that the most clients support come first.
_CURVES = {"CurveP256": "prime256v1", "X25519": "X25519", "CurveP384": "secp384r1", "CurveP521": "secp521r1"}


class ServerTls(Section, frozen=True, kw_only=True):
    cert_file: Path | None = None
    key_file: Path | None = None
    client_ca_file: Path | None = None
    cert: str = ""
    key: str = ""
    client_ca: str = ""
    # Not RequireAnyClientCert: Python cannot accept a certificate that it does not verify.
    client_auth_type: Literal[
        "NoClientCert", "RequestClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"
    ] = "NoClientCert"
    client_allowed_sans: tuple[str, ...] = ()
    min_version: Literal["TLS10", "TLS11", "TLS12", "TLS13"] = "TLS12"
    max_version: Literal["TLS12", "TLS13"] = "TLS13"
    cipher_suites: tuple[str, ...] = ()
    prefer_server_cipher_suites: bool = True
    curve_preferences: tuple[Literal["CurveP256", "CurveP384", "CurveP521", "X25519"], ...] = ()

    def __post_init__(self) -> None:
        for name in ("cert", "key"):
            if bool(getattr(self, name)) == bool(getattr(self, f"{name}_file")):
                raise ValueError(f"give one of {name} and {name}_file")
        if self.client_ca and self.client_ca_file:
            raise ValueError("give one of client_ca and client_ca_file")
        if not self.verifies_clients and any((self.client_ca, self.client_ca_file, self.client_allowed_sans)):
            raise ValueError("a client CA and client_allowed_sans need a client_auth_type that verifies")
        if self.min_version > self.max_version:
            raise ValueError("min_version is above max_version")
        if unknown := {name.upper() for name in self.cipher_suites} - {*_SUITES, *_TLS13_SUITES}:
            raise ValueError(f"cipher_suites: {min(unknown)} is not supported; use {', '.join(_SUITES)}")

    @property
    def verifies_clients(self) -> bool:
        return "Verify" in self.client_auth_type

    @property
    def openssl_ciphers(self) -> str:
        """As in Go, the suites of TLS 1.3 cannot be chosen."""
        return ":".join(_SUITES[name.upper()] for name in self.cipher_suites if name.upper() in _SUITES)

    @property
    def openssl_curve(self) -> str | None:
        """Python can allow one curve or all of them."""
        return next((curve for name, curve in _CURVES.items() if name in self.curve_preferences), None)


class RateLimit(Section, frozen=True, kw_only=True):
    interval: Duration = Duration(0)
    burst: int = 0


class ServerHttp(Section, frozen=True, kw_only=True):
    http2: bool = False  # only HTTP/1.1 is offered, and every client falls back to it
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        for name, value in self.headers.items():
            if name.lower() not in _HEADERS or not (value.isascii() and value.isprintable()):
                raise ValueError(f"headers: {name!r} must be one line, and one of {', '.join(_HEADERS)}")


class WebSettings(Section, frozen=True, kw_only=True):
    tls_server_config: ServerTls | None = None
    http_server_config: ServerHttp = ServerHttp()
    basic_auth_users: dict[str, str] = {}
    rate_limit: RateLimit = RateLimit()

    def __post_init__(self) -> None:
        for user, hashed in self.basic_auth_users.items():
            if not _BCRYPT.fullmatch(hashed):
                raise ValueError(
                    f"basic_auth_users: the password of {user!r} must be a bcrypt hash (htpasswd -nB)"
                )
