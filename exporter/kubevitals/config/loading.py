"""Puts the configuration file and the flags together."""

from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from kubevitals.config.documents import read_document
from kubevitals.config.errors import ConfigError
from kubevitals.config.settings import Settings
from kubevitals.config.storage import parse_overrides, parse_servers


class Sources(Struct, frozen=True, kw_only=True):
    """Where settings come from; kept so that they can be read again. A flag beats the file."""

    config_file: Path | None = None
    etcd_servers: tuple[str, ...] = ()
    etcd_servers_overrides: tuple[str, ...] = ()
    etcd_cafile: Path | None = None
    etcd_certfile: Path | None = None
    etcd_keyfile: Path | None = None


def load_settings(sources: Sources, *, again: bool = False) -> Settings:
    settings = (
        read_document(sources.config_file, Settings, again=again) if sources.config_file else Settings()
    )
    flag = "--etcd-servers"
    try:
        parse_servers(sources.etcd_servers)
        flag = "--etcd-servers-overrides"
        parse_overrides(sources.etcd_servers_overrides)
    except ValueError as error:
        raise ConfigError(f"{flag}: {error}") from None
    if bool(sources.etcd_certfile) != bool(sources.etcd_keyfile):
        raise ConfigError("--etcd-certfile and --etcd-keyfile go together; give both")
    etcd = settings.etcd
    tls = replace(
        etcd.tls,
        ca_file=sources.etcd_cafile or etcd.tls.ca_file,
        cert_file=sources.etcd_certfile or etcd.tls.cert_file,
        key_file=sources.etcd_keyfile or etcd.tls.key_file,
    )
    servers, overrides = (
        sources.etcd_servers or etcd.servers,
        sources.etcd_servers_overrides or etcd.overrides,
    )
    return replace(settings, etcd=replace(etcd, servers=servers, overrides=overrides, tls=tls))
