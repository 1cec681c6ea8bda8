"""The parts of a kubeconfig file that kubevitals reads."""

from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field


class Extension(Struct):
    name: str
    extension: Any = None


class Cluster(Struct, rename="kebab"):
    server: str = ""
    certificate_authority: Path | None = None
    certificate_authority_data: str = ""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Extension] = []


class Variable(Struct):
    name: str
    value: str = ""


class Exec(Struct, rename="camel"):
    command: str
    api_version: str = "client.authentication.k8s.io/v1beta1"
    args: list[str] = []
    env: list[Variable] = []
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class AuthProvider(Struct):
    name: str
    config: dict[str, str] = {}


class User(Struct, rename="kebab"):
    client_certificate: Path | None = None
    client_certificate_data: str = ""
    client_key: Path | None = None
    client_key_data: str = ""
    token: str = ""
    token_file: Path | None = None
    username: str = ""
    password: str = ""
    impersonate: str = field(name="as", default="")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None


class Context(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Entry(Struct):
    name: str
    cluster: Cluster = field(default_factory=Cluster)
    user: User = field(default_factory=User)
    context: Context = field(default_factory=Context)


class File(Struct, rename="kebab"):
    current_context: str = ""
    clusters: list[Entry] = []
    users: list[Entry] = []
    contexts: list[Entry] = []
