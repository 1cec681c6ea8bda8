"""Each case is one change to a situation in which the action is taken."""

import pytest
from msgspec.structs import replace

from kubevitals.config.agent import AgentSettings, RebootSettings, UncordonSettings
from kubevitals.core.objects import Node
from kubevitals.core.reasons import Problem, Reason
from kubevitals.watchdog import bookkeeping as books
from kubevitals.watchdog.policy import decide
from kubevitals.watchdog.records import (
    Action,
    Guard,
    Housekeeping,
    OwnNode,
    RebootPermission,
    Seen,
    Streak,
    Unit,
)

NOW = 100_000
ON = AgentSettings(repair="on", reboot=RebootSettings(enabled=True))
ANY_CORDON = replace(ON, uncordon=UncordonSettings(any_cordon=True))
READY = Node(name="n", uid="u", status="True", internal_ips=("10.0.0.1",))
LEDGER = replace(books.resume(None, "boot", 0), answered_url=ON.kubelet_url, internal_ips=("10.0.0.1",))
REFUSED = Problem(Reason.REFUSED, "")
FAILING = Streak(problem=REFUSED, polled=True, failures=60, counted=60, lasted=60)

SICK_KUBELET = {"streak": FAILING}
FLAPPING = {"toggles": (NOW - 1,) * 5, "fault_at": NOW - 1, "permission": RebootPermission(NOW)}
NO_ADDRESS = {"node": replace(READY, internal_ips=()), "local_ips": ("10.0.0.1",)}
OUR_CORDON = {"cordoned": True, "cordoned_in_boot": "earlier"}
CALLED_FOR = {
    Action.RESTART_KUBELET: SICK_KUBELET,
    Action.REBOOT: FLAPPING,
    Action.RESTORE_INTERNAL_IP: NO_ADDRESS,
    Action.UNCORDON: OUR_CORDON,
}


def situation(**fields):
    """Each field goes to the record that has it. `node=None` is a Node that we cannot see."""

    def changed(record):
        return replace(record, **{key: fields.pop(key) for key in record.__struct_fields__ if key in fields})

    ledger, own = changed(LEDGER), changed(OwnNode(node=READY))
    seen = changed(
        Seen(streak=Streak(polled=True), node=own if own.node else None, unit=Unit(state="active"))
    )
    assert not fields
    return seen, ledger


def decided(settings=ON, **fields):
    """The step, or else the name of the first guard that withholds one."""
    decision = decide(*situation(**fields), settings, NOW)
    return decision.step or next((each.guard.name for each in decision.withheld), None)


@pytest.mark.parametrize("action", Action)
def test_any_action_has_a_switch_a_budget_a_pause_and_a_cool_down(action):
    case, limits = CALLED_FOR[action], books.limits_of(ON, action)
    other = next(each for each in Action if each is not action)

    assert decided(**case) is action
    assert decided(replace(ON, **{action: replace(limits, enabled=False)}), **case) == "switched_off"
    assert decided(**case, attempts={action: (NOW - limits.budget_window,) * limits.budget}) == "budget"
    assert decided(**case, paused=True) == "paused"
    assert decided(**case, ledger_fault="corrupt") == "ledger"
    assert decided(**case, attempts={other: (NOW - 59,)}) == "cool_down"
    assert decided(**case, reboot_accepted_at=NOW - 500) is None


@pytest.mark.parametrize("case", [SICK_KUBELET, FLAPPING])
@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        (None, Housekeeping.READ_UNIT),
        (Unit(error="no bus"), "no_systemd"),
        (Unit(state="inactive"), "stopped"),
        (Unit(state="failed", result="timeout"), "stopped"),
        (Unit(state="deactivating"), "changing"),
    ],
)
def test_unit_that_someone_else_is_handling_is_left_alone(case, unit, expected):
    assert decided(**case, unit=unit) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"unit": Unit(state="failed", result="exit-code")}, Action.RESTART_KUBELET),
        ({"node": None}, Action.RESTART_KUBELET),
        ({"being_removed": True}, Action.RESTART_KUBELET),
        ({"streak": Streak(polled=True), "restart_owed": True}, Action.RESTART_KUBELET),
        ({"streak": replace(FAILING, problem=Problem(Reason.UNAUTHORIZED, ""))}, "credentials"),
        ({"streak": replace(FAILING, counted=1), "unit": None}, Housekeeping.READ_UNIT),
        ({"answered_url": "http://another"}, "never_answered"),
    ],
)
def test_restart(change, expected):
    assert decided(**SICK_KUBELET | change) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"toggles": (NOW - 601, *(NOW - 1,) * 4)}, None),
        ({"fault_at": None}, "no_local_fault"),
        ({"fault_at": NOW - 601}, "no_local_fault"),
        ({"node": None}, "no_node"),
        ({"control_plane": True}, "control_plane"),
        (
            {"control_plane": True, "settings": replace(ON, reboot=replace(ON.reboot, control_plane=True))},
            Action.REBOOT,
        ),
        ({"being_removed": True}, "being_removed"),
        ({"repaired_by": "kured"}, "other_remedy"),
        ({"permission": None}, Housekeeping.ASK_PERMISSION),
        ({"permission": RebootPermission(NOW - 11)}, Housekeeping.ASK_PERMISSION),
        ({"permission": RebootPermission(NOW - 11, Guard("lease", ""))}, "lease"),
        ({"permission": RebootPermission(NOW - 61, Guard("lease", ""))}, Housekeeping.ASK_PERMISSION),
        (
            {"permission": RebootPermission(NOW, Guard("lease", "")), "streak": FAILING},
            Action.RESTART_KUBELET,
        ),
    ],
)
def test_reboot(change, expected):
    assert decided(**FLAPPING | change) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"node": replace(READY, status="False")}, None),
        ({"streak": Streak()}, None),
        ({"streak": replace(FAILING, counted=1)}, None),
        ({"reboot_owed_since": NOW - 1, "permission": RebootPermission(NOW, Guard("lease", ""))}, "lease"),
        ({"being_removed": True}, "being_removed"),
        ({"cordoned": False}, Housekeeping.DROP_CORDON_MARK),
        ({"cordoned_in_boot": "", "recovered": True}, None),
        ({"cordoned_in_boot": "", "settings": ANY_CORDON}, None),
        ({"cordoned_in_boot": "", "settings": ANY_CORDON, "recovered": True}, Action.UNCORDON),
    ],
)
def test_uncordon(change, expected):
    assert decided(**OUR_CORDON | change) == expected


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, Housekeeping.RELEASE_LEASE),
        ({"node": replace(READY, status="Unknown")}, None),
        ({"reboot_owed_since": NOW - 1, "paused": True}, "paused"),
        ({"settings": replace(ON, repair="dry-run")}, None),
    ],
)
def test_lease_is_held_until_the_node_is_back_and_well(change, expected):
    assert decided(holds_lease=True, **change) == expected


@pytest.mark.parametrize(
    ("change", "settings", "is_owed"),
    [
        ({}, ON, True),
        ({"reboot_owed_since": NOW - 7201}, ON, False),
        ({"attempts": {Action.REBOOT: (NOW,) * 3}}, ON, False),
        ({"attempts": {Action.REBOOT: (NOW,) * 3}, "reboot_accepted_at": NOW}, ON, True),
        ({}, AgentSettings(repair="on"), False),
    ],
)
def test_failed_reboot_is_given_up_when_time_or_budget_ends_or_it_is_switched_off(change, settings, is_owed):
    seen, ledger = situation(**{"reboot_owed_since": NOW - 1} | change)

    assert (books.with_time(ledger, seen, settings, NOW).reboot_owed_since is not None) is is_owed


@pytest.mark.parametrize(
    ("change", "lasts"),
    [
        ({"cordoned": True}, True),
        ({"node": replace(READY, status="False")}, True),
        ({}, False),
        ({"cordoned": True, "being_removed": True}, False),
        ({"cordoned": True, "repaired_by": "kured"}, False),
    ],
)
def test_recovery_excuses_only_a_cordon_that_it_finds_and_may_lift(change, lasts):
    seen, ledger = situation(recovered=True, **change)

    assert books.with_time(ledger, seen, ANY_CORDON, NOW).recovered is lasts
