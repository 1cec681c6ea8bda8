"""Hosts and ports."""

import ipaddress
from urllib.parse import urlsplit


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def split(url: str) -> tuple[str, int]:
    """Host and port of a URL. Raises ValueError if it has no host, a bad host or a bad port."""
    parts = urlsplit(url if "://" in url else f"//{url}")
    if not parts.hostname:
        raise ValueError("it has no host")
    if ":" in parts.hostname and not is_ip(parts.hostname):
        raise ValueError("its host is not an IPv6 address")
    if parts.port == 0:
        raise ValueError("its port is 0")
    return parts.hostname, parts.port or (80 if parts.scheme == "http" else 443)


def is_ip(host: str) -> bool:
    return is_in(host, "0.0.0.0/0") or is_in(host, "::/0")


def is_socket(url: str) -> bool:
    return url.startswith(("unix://", "unixs://"))


def socket_path(url: str) -> str:
    return url.partition("://")[2]


def label(url: str) -> str:
    """A server as it appears in names and messages: never its password, path or query."""
    return url if is_socket(url) else join(*split(url))


def is_in(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False
