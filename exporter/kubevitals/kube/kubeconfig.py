"""Finds the cluster as kubectl does: kubeconfig files first, then the pod's service account."""

import base64
import binascii
import os
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from kubevitals.config.documents import read_document
from kubevitals.config.errors import ConfigError
from kubevitals.config.section import check_url
from kubevitals.kube.kubeconfig_schema import Cluster, Entry, File, User
from kubevitals.kube.logins import ExecPlugin, Login, StaticLogin, TokenFile
from kubevitals.kube.proxies import proxy_for
from kubevitals.model import addresses, limits
from kubevitals.model.reasons import Failure
from kubevitals.model.targets import Tls
from kubevitals.net.tls import TlsSource

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class Access(Struct, frozen=True, kw_only=True):
    """A cluster, and our way into it."""

    server: str
    tls: Tls
    login: Login
    namespace: str = "default"
    proxy: str | None = None
    headers: tuple[tuple[str, str], ...] = ()


def find_cluster(kubeconfig: Path | None, context: str | None, *, interactive: bool = False) -> Access | None:
    """None if there is no cluster to be found. Raises ConfigError if there is one, described badly."""
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: PTH111
    candidates = [Path(each) for each in listed.split(os.pathsep) if each]
    paths = [kubeconfig] if kubeconfig else [path for path in candidates if os.path.exists(path)]  # noqa: PTH110
    files = [(path, read_document(path, File, limits.KUBECONFIG_BYTES)) for path in paths]
    if kubeconfig or context or any(file.contexts or file.current_context for _, file in files):
        try:
            access = _from_files(files, context, interactive)
            TlsSource(access.tls).context()
        except (ValueError, Failure) as error:
            raise ConfigError(f"kubeconfig {', '.join(map(str, paths)) or 'not found'}: {error}") from None
        return access
    return _from_service_account()


def _from_service_account() -> Access | None:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    if not (host and port.isdecimal() and (SERVICE_ACCOUNT / "token").exists()):
        return None
    namespace = SERVICE_ACCOUNT / "namespace"
    return Access(
        server=f"https://{addresses.join(host, int(port))}",
        tls=Tls(ca=SERVICE_ACCOUNT / "ca.crt"),
        login=TokenFile(SERVICE_ACCOUNT / "token"),
        namespace=namespace.read_text().strip() if namespace.exists() else "default",
    )


def _from_files(files: list[tuple[Path, File]], context_name: str | None, interactive: bool) -> Access:
    def named(section: str, name: str) -> tuple[Path, Entry]:
        """The first file to define a name wins."""
        entries = [(path, entry) for path, file in files for entry in getattr(file, f"{section}s")]
        for path, entry in entries:
            if entry.name == name:
                return path, entry
        known = ", ".join(entry.name for _, entry in entries) or "none"
        raise ValueError(f"there is no {section} {name!r} (it has: {known})")

    chosen = context_name or next((file.current_context for _, file in files if file.current_context), "")
    if not chosen:
        raise ValueError("current-context is not set; choose one with --context")
    context = named("context", chosen)[1].context
    cluster = named("cluster", context.cluster)[1].cluster
    user_file, user_entry = named("user", context.user) if context.user else (Path(), Entry(""))
    user = user_entry.user
    server = (cluster.server if "://" in cluster.server else f"https://{cluster.server}").rstrip("/")
    check_url("server", server)
    tls = Tls(
        ca=_pem("certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority),
        cert=_pem("client-certificate", user.client_certificate_data, user.client_certificate),
        key=_pem("client-key", user.client_key_data, user.client_key),
        server_name=cluster.tls_server_name or None,
        verify=not cluster.insecure_skip_tls_verify,
    )
    return Access(
        server=server,
        tls=tls,
        login=_login(user, user_file.absolute().parent, cluster, interactive),
        namespace=context.namespace or "default",
        proxy=proxy_for(server, cluster.proxy_url, os.environ),
        headers=_impersonation(user),
    )


def _pem(key: str, data: str, path: Path | None) -> Path | bytes | None:
    try:
        return base64.b64decode("".join(data.split()), validate=True) if data else path
    except (binascii.Error, ValueError):
        raise ValueError(f"{key}-data is not base64") from None


def _impersonation(user: User) -> tuple[tuple[str, str], ...]:
    headers = [
        ("User", user.impersonate),
        ("Uid", user.as_uid),
        *(("Group", each) for each in user.as_groups),
    ]
    for key, values in user.as_user_extra.items():
        headers += [(f"Extra-{quote(key, safe='')}", value) for value in values]
    return tuple((f"Impersonate-{name}", value) for name, value in headers if value)


def _login(user: User, folder: Path, cluster: Cluster, interactive: bool) -> Login:
    if user.token_file:
        return TokenFile(user.token_file, user.token)
    if user.token:
        return StaticLogin.bearer(user.token)
    if user.username:
        return StaticLogin("Basic " + base64.b64encode(f"{user.username}:{user.password}".encode()).decode())
    if user.auth_provider:
        if token := user.auth_provider.config.get("id-token"):
            return StaticLogin.bearer(token)
        raise ValueError(f"auth-provider {user.auth_provider.name!r} is not supported; use an exec plugin")
    if (plugin := user.exec) and not (user.client_certificate or user.client_certificate_data):
        if plugin.interactive_mode == "Always" and not interactive:
            raise ValueError("the login plugin has interactiveMode: Always, and there is no terminal")
        command = str(folder / plugin.command) if os.sep in plugin.command else plugin.command
        spec: dict[str, object] = {"interactive": interactive and plugin.interactive_mode != "Never"}
        if plugin.provide_cluster_info:
            spec["cluster"] = _cluster_info(cluster)
        env = {variable.name: variable.value for variable in plugin.env}
        return ExecPlugin([command, *plugin.args], env, plugin.api_version, spec, plugin.install_hint)
    return StaticLogin(None)


def _cluster_info(cluster: Cluster) -> dict[str, object]:
    ca = cluster.certificate_authority
    data = cluster.certificate_authority_data or (
        ca and ca.is_file() and base64.b64encode(ca.read_bytes()).decode()
    )
    config = [
        each.extension for each in cluster.extensions if each.name == "client.authentication.k8s.io/exec"
    ]
    info = {
        "server": cluster.server,
        "certificate-authority-data": data,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "tls-server-name": cluster.tls_server_name,
        "proxy-url": cluster.proxy_url,
        "config": next(iter(config), None),
    }
    return {key: value for key, value in info.items() if value}
