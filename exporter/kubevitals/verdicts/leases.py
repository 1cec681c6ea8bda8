"""What Leases prove."""

from enum import Enum, auto

from kubevitals.model.facts import Facts, LeaseSight, LeaseView
from kubevitals.model.objects import SYSTEM_LEASES
from kubevitals.model.states import CLOUD_CONTROLLER_MANAGER, CONTROLLER_MANAGER, SCHEDULER

HANDOVER = 5  # a standby takes over within one retry period of the Lease's end
DEFAULT_DURATION = 15
IDENTITY_SILENCE = 30  # an apiserver renews every 10 s, though its Lease lasts an hour
# Longer than an apiserver's 10 s, and shorter than a leader's 20 s, so the store is blamed first.
STALL_SILENCE = 17
CHECK_WAIT = 5  # two of a leader's renewals


class Pulse(Enum):
    BEATING = auto()
    STOPPED = auto()
    TOO_SOON = auto()


def pulse(sight: LeaseSight, view: LeaseView, facts: Facts, allowed: float | None = None) -> Pulse:
    lease = sight.lease
    if allowed is None:
        # A released Lease says 1 s, but standbys keep their usual pace.
        allowed = (lease.duration if lease.holder else max(lease.duration, DEFAULT_DURATION)) + HANDOVER
    # Silence counts only while the watch was fresh, and only up to its last confirmation.
    if view.confirmed_at - max(sight.seen_at, view.fresh_since) >= allowed:
        return Pulse.STOPPED
    if sight.changed and sight.seen_at > view.fresh_since:
        return Pulse.BEATING
    if facts.one_shot and facts.now - view.fresh_since >= CHECK_WAIT:
        return Pulse.STOPPED if facts.cluster_time - lease.renewed >= allowed else Pulse.BEATING
    return Pulse.TOO_SOON


def writes(facts: Facts) -> Pulse | None:
    """Whether the store that holds Leases takes writes. None if too few Leases can bear witness."""
    view = facts.leases.get(SYSTEM_LEASES)
    if view is None:
        return None
    # One dead leader stops one Lease. An apiserver that answers us renews its own unless writes fail.
    leaders = view.sights.keys() & {SCHEDULER, CONTROLLER_MANAGER, CLOUD_CONTROLLER_MANAGER}
    if len(leaders) < 2 and not any(sight.lease.apiserver_host for sight in view.sights.values()):
        return None
    pulses = {pulse(sight, view, facts, STALL_SILENCE) for sight in view.sights.values()}
    if Pulse.BEATING in pulses:
        return Pulse.BEATING
    if Pulse.TOO_SOON not in pulses:
        return Pulse.STOPPED
    looks_recent = any(
        facts.cluster_time - each.lease.renewed < STALL_SILENCE for each in view.sights.values()
    )
    return Pulse.BEATING if looks_recent else Pulse.TOO_SOON


def same_host(one: str, other: str) -> bool:
    """A Node's name may be the hostname with or without its domain."""
    one, other = one.lower(), other.lower()
    return bool(one and other) and (one in (other, other.partition(".")[0]) or other == one.partition(".")[0])
