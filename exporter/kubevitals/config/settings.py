"""The configuration file's keys. Their descriptions here are the manual's reference."""

import re
from typing import Annotated, Literal

from kubevitals.config.agent import AgentSettings
from kubevitals.config.durations import Duration
from kubevitals.config.section import Section, TlsSettings, check_name, check_url, doc
from kubevitals.config.selectors import check_selector
from kubevitals.config.storage import parse_overrides, parse_servers
from kubevitals.model import limits


class ComponentSettings(Section, frozen=True, kw_only=True):
    name: Annotated[str, doc("Its name in every output. A built-in name replaces that component.")]
    selector: Annotated[str | None, doc("Label selector; each pod is a replica.")] = None
    namespace: Annotated[str, doc("Where `selector` looks.")] = "kube-system"
    service: Annotated[str | None, doc("`namespace/name`; each endpoint is a replica.")] = None
    urls: Annotated[tuple[str, ...], doc("Each URL is a replica.")] = ()
    port: Annotated[str | None, doc("Number or name. Default: the pod's probe's, or the first.")] = None
    path: Annotated[str | None, doc("Default: the pod's probe's, else `/healthz`.")] = None
    scheme: Annotated[
        Literal["http", "https"] | None,
        doc("Default: `https` with `tls`, else the pod's probe's, else `http`."),
    ] = None
    tls: Annotated[
        TlsSettings | None,
        doc("Keys as in `etcd.tls`. Without it, the system's CAs verify URLs; pods go unverified."),
    ] = None

    def __post_init__(self) -> None:
        check_name("name", self.name)
        check_name("namespace", self.namespace)
        if sum(map(bool, (self.selector, self.service, self.urls))) != 1:
            raise ValueError("give exactly one of selector, service and urls")
        if self.selector:
            check_selector(self.selector)
        if self.service:
            if self.service.count("/") > 1:
                raise ValueError("service must be namespace/name")
            for part in self.service.split("/"):
                check_name("service", part)
        if self.urls and (self.port or self.path or self.scheme):
            raise ValueError("port, path and scheme do not apply to urls; write them in each URL")
        for url in self.urls:
            check_url("urls", url)
        if self.port and not (
            0 < int(self.port) < 65536
            if self.port.isdecimal()
            else re.fullmatch(r"[a-z][a-z0-9-]*", self.port)
        ):
            raise ValueError(f"port: {self.port!r} is neither a number from 1 to 65535 nor a port's name")


class EtcdSettings(Section, frozen=True, kw_only=True):
    servers: Annotated[tuple[str, ...], doc("The main store. Default: read from the apiservers' pods.")] = ()
    overrides: Annotated[tuple[str, ...], doc("`group/resource#url;url`. Default: read likewise.")] = ()
    tls: TlsSettings = TlsSettings()

    def __post_init__(self) -> None:
        parse_servers(self.servers)
        parse_overrides(self.overrides)
        if self.tls.insecure_skip_verify:
            raise ValueError("tls.insecure_skip_verify is not supported for etcd; give tls.ca_file")


class TunnelSettings(Section, frozen=True, kw_only=True):
    canary: Annotated[
        Literal["auto", "pod", "node", "off"],
        doc("`pod` reads one byte of our pods' logs; `node` needs `nodes/proxy`; `auto` tries both in turn."),
    ] = "auto"
    startup_grace: Annotated[Duration, doc("How long a tunnel that never worked is `starting`.")] = Duration(
        300
    )


class NodeSettings(Section, frozen=True, kw_only=True):
    toggle_window: Annotated[Duration, doc("How long a return to Ready stays recent.")] = Duration(600)


class Settings(Section, frozen=True, kw_only=True):
    interval: Annotated[Duration, doc("Time between probes of a target.")] = Duration(5)
    timeout: Annotated[Duration, doc("Deadline for one whole probe.")] = Duration(3)
    startup_grace: Annotated[Duration, doc("How long what has never worked is `starting`.")] = Duration(120)
    namespace: Annotated[
        str | None, doc("Our own namespace. Default: the service account's or the context's.")
    ] = None
    expect: Annotated[tuple[str, ...], doc("Components whose absence is `unhealthy`.")] = ()
    ignore: Annotated[tuple[str, ...], doc("Components to leave out, such as one removed on purpose.")] = ()
    components: Annotated[tuple[ComponentSettings, ...], doc("Your own, beside the built-in ones.")] = ()
    etcd: EtcdSettings = EtcdSettings()
    tunnel: TunnelSettings = TunnelSettings()
    nodes: NodeSettings = NodeSettings()
    agent: AgentSettings = AgentSettings()

    def __post_init__(self) -> None:
        self.require_positive("interval", "timeout")
        for key, names in (("expect", self.expect), ("ignore", self.ignore)):
            for name in names:
                check_name(key, name)
        if self.namespace:
            check_name("namespace", self.namespace)
        if both := set(self.expect) & set(self.ignore):
            raise ValueError(f"{min(both)} is under both expect and ignore; keep one")
        if len(self.components) > limits.COMPONENTS:
            raise ValueError(f"components: more than the limit of {limits.COMPONENTS}")
        if sum(len(component.urls) for component in self.components) > limits.TARGETS:
            raise ValueError(f"components: more URLs than the limit of {limits.TARGETS}")
        taken = [component.name for component in self.components]
        if twice := {name for name in taken if taken.count(name) > 1}:
            raise ValueError(f"components: two are named {min(twice)}; rename one")
