"""--web.config.file: the part of Prometheus's exporter-toolkit format that we support."""

import re
from pathlib import Path
from typing import Literal

from kubevitals.config.section import Section

_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|[12][0-9]|3[01])\$[./A-Za-z0-9]{53}")
_HEADERS = (
    "content-security-policy",
    "strict-transport-security",
    "x-content-type-options",
    "x-frame-options",
    "x-xss-protection",
)
Version = Literal["TLS12", "TLS13"]


class ServerTls(Section, frozen=True, kw_only=True):
    cert_file: Path | None = None
    key_file: Path | None = None
    client_ca_file: Path | None = None
    cert: str = ""
    key: str = ""
    client_ca: str = ""
    client_auth_type: Literal["NoClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"] = (
        "NoClientCert"
    )
    client_allowed_sans: tuple[str, ...] = ()
    min_version: Version = "TLS12"
    max_version: Version = "TLS13"

    def __post_init__(self) -> None:
        for name in ("cert", "key"):
            if bool(getattr(self, name)) == bool(getattr(self, f"{name}_file")):
                raise ValueError(f"give one of {name} and {name}_file")
        if bool(self.client_ca) + bool(self.client_ca_file) != (self.client_auth_type != "NoClientCert"):
            raise ValueError("one of client_ca and client_ca_file goes with a client_auth_type that verifies")
        if self.client_allowed_sans and self.client_auth_type == "NoClientCert":
            raise ValueError("client_allowed_sans needs a client_auth_type that verifies")
        if self.min_version > self.max_version:
            raise ValueError("min_version is above max_version")


class ServerHttp(Section, frozen=True, kw_only=True):
    http2: bool = False
    headers: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.http2:
            raise ValueError("http2 is not supported; set it to false or leave it out")
        for name, value in self.headers.items():
            if name.lower() not in _HEADERS or not (value.isascii() and value.isprintable()):
                raise ValueError(f"headers: {name!r} must be one line, and one of {', '.join(_HEADERS)}")


class WebSettings(Section, frozen=True, kw_only=True):
    tls_server_config: ServerTls | None = None
    http_server_config: ServerHttp = ServerHttp()
    basic_auth_users: dict[str, str] = {}

    def __post_init__(self) -> None:
        for user, hashed in self.basic_auth_users.items():
            if not _BCRYPT.fullmatch(hashed):
                raise ValueError(
                    f"basic_auth_users: the password of {user!r} must be a bcrypt hash (htpasswd -nB)"
                )
