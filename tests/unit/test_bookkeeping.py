import pytest
from msgspec.structs import replace

from kubevitals.config.agent import AgentSettings
from kubevitals.core.objects import Node
from kubevitals.core.reasons import Problem, Reason
from kubevitals.watchdog import bookkeeping as books
from kubevitals.watchdog.records import Action, OwnNode, Streak, Unit

ON = AgentSettings(repair="on")
READY = Node(name="n", uid="u", status="True", internal_ips=("10.0.0.1",))
LEDGER = replace(books.resume(None, "boot", 0), answered_url=ON.kubelet_url)
REFUSED = Problem(Reason.REFUSED, "")
FAILING = Streak(problem=REFUSED, polled=True, failures=60, counted=60, counted_since=100, lasted=60)


def having_seen(*nodes, ledger=LEDGER):
    """The nth at the time n."""
    for moment, node in enumerate(nodes):
        ledger = books.after_node(ledger, OwnNode(node=node), moment, after_gap=False)
    return ledger


def test_one_good_poll_ends_the_streak():
    assert books.after_poll(FAILING, None, 160, 161) == Streak(polled=True)


@pytest.mark.parametrize(
    ("unit", "counted", "lasted"),
    [
        (Unit(state="active", started_at=99), 61, 61),
        (Unit(state="active", started_at=101), 1, 1),
        (Unit(state="activating"), 1, 1),
    ],
)
def test_unit_that_starts_gets_a_fresh_count_and_the_exported_one_goes_on(unit, counted, lasted):
    streak = books.after_poll(books.after_unit(FAILING, unit), REFUSED, 160, 161)

    assert (streak.failures, streak.counted, streak.lasted) == (61, counted, lasted)


@pytest.mark.parametrize(
    ("statuses", "fault_at", "toggles"),
    [("True False False True", 1, (3,)), ("True Unknown True", None, (2,)), ("False True", None, ())],
)
def test_only_the_kubelets_own_fall_from_ready_is_a_fault_of_the_node(statuses, fault_at, toggles):
    ledger = having_seen(*(replace(READY, status=each) for each in statuses.split()))

    assert (ledger.fault_at, ledger.toggles, ledger.recovered) == (fault_at, toggles, bool(toggles))


@pytest.mark.parametrize(
    ("ledger", "streak", "is_a_fault"),
    [
        (LEDGER, FAILING, True),
        (LEDGER, replace(FAILING, failures=1), False),
        (LEDGER, replace(FAILING, problem=Problem(Reason.TLS_ERROR, "")), False),
        (replace(LEDGER, answered_url=""), FAILING, False),
    ],
)
def test_failed_polls_are_a_fault_of_the_node_if_they_are_the_kubelets_and_repeat(ledger, streak, is_a_fault):
    assert (books.after_streak(ledger, Streak(), streak, ON, 7).fault_at == 7) is is_a_fault
    assert books.after_streak(ledger, streak, Streak(), ON, 7).recovered is is_a_fault


@pytest.mark.parametrize(("now", "fault_at"), [(59, 0), (60, 60)])
def test_lasting_fault_changes_the_ledger_once_a_minute(now, fault_at):
    assert books.after_streak(replace(LEDGER, fault_at=0), FAILING, FAILING, ON, now).fault_at == fault_at


@pytest.mark.parametrize(("uid", "kept"), [("u", ((1,), ("10.0.0.1",))), ("new", ((), ()))])
def test_toggles_and_the_last_address_belong_to_the_uid(uid, kept):
    ledger = having_seen(READY, Node(name="n", uid=uid), ledger=replace(LEDGER, toggles=(1,)))

    assert (ledger.toggles, ledger.internal_ips) == kept


def test_restart_is_owed_from_a_failed_restore_until_it_is_tried_or_the_address_is_back():
    owed = books.after_action(LEDGER, Action.RESTORE_INTERNAL_IP, succeeded=False)

    assert having_seen(replace(READY, internal_ips=()), ledger=owed).restart_owed
    assert not having_seen(READY, ledger=owed).restart_owed
    assert not books.charge(owed, Action.RESTART_KUBELET, ON, 0).restart_owed


def test_accepted_reboot_is_awaited_until_its_timeout_also_by_a_restarted_agent():
    ledger = books.after_action(books.charge(LEDGER, Action.REBOOT, ON, 0), Action.REBOOT, succeeded=True)

    ledger = books.resume(ledger, "boot", 10**6)

    assert [books.reboot_is_overdue(ledger, ON, now) for now in (600, 601)] == [False, True]


def test_dry_run_of_a_reboot_leaves_nothing_to_wait_for():
    charged = books.charge(replace(LEDGER, toggles=(0,) * 5), Action.REBOOT, ON, 0)

    ledger = books.after_dry_run(charged, Action.REBOOT)

    assert (ledger.toggles, ledger.reboot_owed_since, ledger.reboot_accepted_at) == ((), None, None)


@pytest.mark.parametrize(("owed_since", "toggles", "fault_at"), [(None, (70,), 60), (95, (), None)])
def test_our_reboot_clears_its_case_and_any_other_only_ages_it(owed_since, toggles, fault_at):
    before = replace(LEDGER, toggles=(100,), fault_at=90, reboot_owed_since=owed_since, saved_wall=1000)

    after = books.resume(before, "next boot", 1030)

    assert (after.toggles, after.fault_at, after.reboot_owed_since) == (toggles, fault_at, None)
