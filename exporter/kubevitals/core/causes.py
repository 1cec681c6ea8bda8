"""Sets `caused_by`, in one pass over what each component needs and what each one breaks."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from kubevitals.core.plan import Component
from kubevitals.core.reasons import Reason
from kubevitals.core.states import APISERVER, MAIN_STORE, Host, Kind, State
from kubevitals.core.verdicts import Verdict

# A symptom can show before its cause does, but not by more than this.
DETECTION_SECONDS = 60


def with_causes(
    verdicts: Sequence[Verdict], components: Mapping[str, Component], failing_since: Mapping[str, float]
) -> list[Verdict]:
    """`caused_by` names the root of the chain. Of several possible causes, the first in `verdicts` wins."""
    failing = [verdict for verdict in verdicts if verdict.state is not State.HEALTHY]
    causes: dict[str, str] = {}

    def root_of(name: str) -> str:
        return root_of(causes[name]) if name in causes else name

    # The latest failure comes first, so that in a circle the earliest one is left as the root.
    for symptom in sorted(failing, key=lambda verdict: failing_since[verdict.name])[::-1]:
        possible = [symptom.caused_by] if symptom.caused_by else []
        possible += [
            cause.name
            for cause in failing
            if _explains(cause, symptom, components, failing_since[cause.name])
        ]
        if found := next((name for name in possible if root_of(name) != symptom.name), None):
            causes[symptom.name] = found
    return [replace(each, caused_by=root_of(each.name) if each.name in causes else None) for each in verdicts]


def _explains(cause: Verdict, symptom: Verdict, components: Mapping[str, Component], began: float) -> bool:
    if not symptom.state.is_known:
        return _hides(cause, symptom, components)
    came_first = began <= (symptom.since or began) + DETECTION_SECONDS
    lost = set(cause.breaks).intersection(symptom.needs)
    if all(isinstance(each, Host) for each in lost) and _rank_on_host(cause) > _rank_on_host(symptom):
        return False
    return came_first and bool(lost)


def _rank_on_host(verdict: Verdict) -> tuple[bool, bool, bool, str]:
    """Of the components that went down with one host, the first in this order stands for it."""
    return verdict.name != APISERVER, verdict.name != MAIN_STORE, verdict.kind is not Kind.ETCD, verdict.name


def _hides(cause: Verdict, symptom: Verdict, components: Mapping[str, Component]) -> bool:
    if symptom.reason in (Reason.FORBIDDEN, Reason.PROBE_ERROR):
        return False
    # What cannot be seen itself hides the things that are seen through it.
    lost = cause.breaks if cause.state.is_known else components[cause.name].provides
    return not set(lost).isdisjoint((*symptom.needs, *components[symptom.name].seen_through))
