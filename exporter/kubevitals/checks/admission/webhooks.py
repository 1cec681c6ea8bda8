"""Webhook configurations: what is kept of them, and which requests a webhook covers."""

from collections.abc import Mapping
from functools import partial

from msgspec import Struct, field

from kubevitals.core import addresses
from kubevitals.core.certificates import Certificate, read_certificates
from kubevitals.core.objects import Query, Resource
from kubevitals.core.wire import Reference, TimedMeta, Wire

NAME_LABEL = "kubernetes.io/metadata.name"


class Requirement(Struct, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        has = labels.get(self.key) in self.values if self.operator.endswith("In") else self.key in labels
        return has == self.opts_in

    @property
    def opts_in(self) -> bool:
        return self.operator in ("In", "Exists")


class Rule(Struct, frozen=True, rename="camel"):
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    operations: tuple[str, ...] = ()
    scope: str = "*"

    def covers(self, operation: str, group: str, resource: str) -> bool:
        name, _, subresource = resource.partition("/")
        spellings = {resource, "*/*", f"{name}/*", f"*/{subresource}" if subresource else "*"}
        return (
            self.scope in ("*", "Cluster" if name == "nodes" else "Namespaced")
            and not {"*", operation}.isdisjoint(self.operations)
            and not {"*", group}.isdisjoint(self.api_groups)
            and not spellings.isdisjoint(self.resources)
        )


class ServiceReference(Struct, frozen=True):
    namespace: str
    name: str
    port: int = 443

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Webhook(Struct, frozen=True, kw_only=True):
    name: str
    configuration: str  # as kubectl takes it: kind/name
    position: int
    changed: float
    fails_closed: bool
    service: ServiceReference | None
    address: str  # of a URL. Its path and query can hold a token.
    ca: bytes
    ca_certificates: tuple[Certificate, ...]
    rules: tuple[Rule, ...]
    namespace_selector: tuple[Requirement, ...]
    object_selector: tuple[Requirement, ...]
    has_conditions: bool

    def covers(self, operation: str, group: str, *resources: str) -> bool:
        """Whether it gets these requests without anyone opting in to it."""
        selectors = self.object_selector + (() if resources[0] == "nodes" else self.namespace_selector)
        is_general = not any(each.opts_in for each in selectors)
        return is_general and self.has_rule_for(operation, group, *resources)

    def has_rule_for(self, operation: str, group: str, *resources: str) -> bool:
        return any(rule.covers(operation, group, resource) for rule in self.rules for resource in resources)

    def selects_namespace(self, labels: Mapping[str, str]) -> bool:
        return all(each.matches(labels) for each in self.namespace_selector)

    def covers_system_leases(self, namespace_labels: Mapping[str, str]) -> bool:
        is_general = not any(each.opts_in for each in self.object_selector)
        return (
            is_general
            and self.selects_namespace(namespace_labels)
            and self.has_rule_for("UPDATE", "coordination.k8s.io", "leases")
        )

    @property
    def covers_nodes(self) -> bool:
        return any(self.covers(operation, "", "nodes", "nodes/status") for operation in ("CREATE", "UPDATE"))


class _Selector(Wire):
    match_labels: dict[str, str] = {}
    match_expressions: list[Requirement] = []

    def requirements(self) -> tuple[Requirement, ...]:
        return (
            *(Requirement(key, "In", (value,)) for key, value in self.match_labels.items()),
            *self.match_expressions,
        )


class _ClientConfig(Wire):
    url: str = ""
    service: ServiceReference | None = None
    ca_bundle: bytes = b""


class _Webhook(Wire):
    name: str
    client_config: _ClientConfig
    failure_policy: str = "Fail"
    rules: list[Rule] = []
    namespace_selector: _Selector = field(default_factory=_Selector)
    object_selector: _Selector = field(default_factory=_Selector)
    match_conditions: list[Reference] = []


class _Configuration(Wire):
    metadata: TimedMeta
    webhooks: list[_Webhook] | None = None


def _address(url: str) -> str:
    try:
        return addresses.label(url) if url else ""
    except ValueError:
        return ""


def _webhooks(kind: str, wire: _Configuration) -> tuple[Webhook, ...]:
    """A webhook with no rules is never called."""
    return tuple(
        Webhook(
            name=each.name,
            configuration=f"{kind}/{wire.metadata.name}",
            position=position,
            changed=wire.metadata.changed(),
            fails_closed=each.failure_policy != "Ignore",
            service=each.client_config.service,
            address=_address(each.client_config.url),
            ca=each.client_config.ca_bundle,
            ca_certificates=read_certificates(each.client_config.ca_bundle),
            rules=tuple(each.rules),
            namespace_selector=each.namespace_selector.requirements(),
            object_selector=each.object_selector.requirements(),
            has_conditions=bool(each.match_conditions),
        )
        for position, each in enumerate(wire.webhooks or ())
        if each.rules
    )


CONFIGURATIONS = tuple(
    Query(
        Resource(
            f"{kind}s", "/apis/admissionregistration.k8s.io/v1", _Configuration, partial(_webhooks, kind)
        )
    )
    for kind in ("mutatingwebhookconfiguration", "validatingwebhookconfiguration")
)
