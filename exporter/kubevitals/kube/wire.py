"""The parts that objects share, as the apiserver sends them."""

from datetime import datetime

from msgspec import Struct


def seconds(stamp: datetime | None) -> float:
    return stamp.timestamp() if stamp else 0


class Wire(Struct, rename="camel", kw_only=True, gc=False):
    """A part of an object as the apiserver sends it."""


class Meta(Wire):
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime | None = None


class Condition(Wire):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


def ready_condition(conditions: list[Condition] | None) -> Condition:
    return next((each for each in conditions or () if each.type == "Ready"), Condition())


class Reference(Wire):
    kind: str = ""
    name: str = ""


class LabelledMeta(Meta):
    namespace: str = ""
    labels: dict[str, str] = {}


class Port(Wire):
    name: str = ""
    container_port: int = 0
    port: int = 0
