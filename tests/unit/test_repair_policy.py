import json
from collections import defaultdict
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from kubevitals.cli.settings import AllSettings
from kubevitals.config.agent import AgentSettings, RebootSettings, UncordonSettings
from kubevitals.config.documents import read_document
from kubevitals.core.objects import Node
from kubevitals.core.reasons import Problem, Reason
from kubevitals.watchdog import bookkeeping as books
from kubevitals.watchdog.ledger_file import LedgerFault, LedgerFile, decode_ledger
from kubevitals.watchdog.policy import decide
from kubevitals.watchdog.records import Action, OwnNode, RebootPermission, Seen, Streak, Unit

ON = AgentSettings(
    repair="on", reboot=RebootSettings(enabled=True), uncordon=UncordonSettings(any_cordon=True)
)
REFUSED = Problem(Reason.REFUSED, "refused")
FRESH = replace(books.resume(None, "boot", 0), answered_url=ON.kubelet_url)
STORED = Path(__file__).parent.parent / "data" / "ledgers" / "format-1.json"


def failing(polls, seconds):
    streak = Streak()
    for number in range(1, polls + 1):
        streak = books.after_poll(streak, REFUSED, (number - 1) * seconds / polls, number * seconds / polls)
    return streak


@pytest.mark.parametrize(
    ("polls", "seconds", "step"), [(5, 60, Action.RESTART_KUBELET), (4, 600, None), (59, 59, None)]
)
def test_restart_takes_five_failures_that_last_a_minute(polls, seconds, step):
    assert (
        decide(Seen(streak=failing(polls, seconds), unit=Unit(state="active")), FRESH, ON, 1000).step is step
    )


@pytest.mark.parametrize(("earlier", "wait"), [(0, 60), (1, 120), (2, 240)])
def test_cool_down_grows_and_counts_from_the_units_last_start(earlier, wait):
    ledger = replace(FRESH, attempts={Action.RESTART_KUBELET: (1.0,) * earlier})
    seen = Seen(streak=failing(5, 60), unit=Unit(state="active", started_at=1000))

    assert decide(seen, ledger, ON, 1000 + wait - 1).withheld[0].guard.name == "cool_down"
    assert decide(seen, ledger, ON, 1000 + wait).step is Action.RESTART_KUBELET


def test_bad_credentials_do_not_count_toward_a_later_restart():
    streak = Streak()
    for second in range(100):
        streak = books.after_poll(streak, Problem(Reason.UNAUTHORIZED, ""), second, second)

    assert books.after_poll(streak, REFUSED, 100, 100).counted == 1


def test_failed_reboot_is_still_owed_after_its_toggles_leave_the_window():
    ledger = books.after_action(books.charge(FRESH, Action.REBOOT, ON, 0), Action.REBOOT, succeeded=False)
    seen = Seen(
        streak=Streak(polled=True),
        node=OwnNode(node=Node(name="n")),
        unit=Unit(),
        permission=RebootPermission(900),
    )

    assert decide(seen, books.with_time(ledger, seen, ON, 900), ON, 900).step is Action.REBOOT


def test_address_that_is_on_no_interface_is_not_put_back():
    seen = Seen(streak=Streak(), node=OwnNode(node=Node(name="n")), unit=Unit())

    decision = decide(seen, replace(FRESH, internal_ips=("10.0.0.1",)), ON, 0)

    assert (decision.step, decision.withheld[0].guard.name) == (None, "address_gone")


class Machine:
    """The agent's cycle on the real bookkeeping and policy, with a disk that outlasts crashes."""

    def __init__(self, mode):
        self.settings = replace(ON, repair=mode, cool_down=1)
        self.real = self.uptime = self.wall = self.boots = 0
        self.disk, self.taken = None, defaultdict(list)
        self.start()

    def start(self):
        self.ledger = books.resume(self.disk and decode_ledger(self.disk), f"boot-{self.boots}", self.wall)
        self.streak = Streak()

    def boot(self):
        self.boots, self.uptime = self.boots + 1, 0
        self.start()

    @property
    def now(self):
        return self.ledger.boot_offset + self.uptime

    def write(self):
        self.disk = msgspec.json.encode(replace(self.ledger, saved_at=self.now, saved_wall=self.wall))

    def pass_time(self, seconds):
        self.real, self.uptime, self.wall = self.real + seconds, self.uptime + seconds, self.wall + seconds

    def poll(self, problem):
        before, self.streak = self.streak, books.after_poll(self.streak, problem, self.now, self.now)
        self.ledger = books.after_streak(self.ledger, before, self.streak, self.settings, self.now)

    def see(self, status, ips=("10.0.0.1",), **own):
        self.own = OwnNode(node=Node(name="n", uid="u", status=status, internal_ips=ips), **own)
        self.ledger = books.after_node(self.ledger, self.own, self.now, after_gap=False)

    def suffer(self, fault):
        self.poll(None)
        self.see("True")
        if fault == "kubelet":
            for _ in range(6):
                self.poll(REFUSED)
                self.pass_time(15)
        elif fault == "flap":
            for status in ("False", "True") * 5:
                self.see(status)
        elif fault == "address":
            self.see("True", ())
        else:
            self.see("True", cordoned=True, cordoned_in_boot="old")

    def cycle(self, fate):
        seen = Seen(
            streak=self.streak,
            node=self.own,
            local_ips=("10.0.0.1",),
            unit=Unit(),
            permission=RebootPermission(self.now),
        )
        if books.reboot_is_overdue(self.ledger, self.settings, self.now):
            self.ledger = books.after_action(self.ledger, Action.REBOOT, succeeded=False)
        self.ledger = books.with_time(self.ledger, seen, self.settings, self.now)
        if isinstance(step := decide(seen, self.ledger, self.settings, self.now).step, Action):
            self.ledger = books.charge(self.ledger, step, self.settings, self.now)
            self.write()
            self.taken[step].append(self.real)
            self.ledger = books.after_action(self.ledger, step, succeeded=fate != "fails")
        if fate == "power cut" or (step is Action.REBOOT and fate == "works"):
            self.boot()
        elif fate == "crash":
            self.start()
        else:
            self.write()


EPISODES = st.lists(
    st.tuples(
        st.sampled_from(["kubelet", "flap", "address", "cordon"]),
        st.sampled_from(["works", "fails", "crash", "power cut"]),
        st.sampled_from([40, 700, 4000]),
        st.sampled_from([0, 3600, -3600, 10**6, -(10**6)]),
    ),
    min_size=30,
    max_size=80,
)


def live_through(episodes, mode):
    machine = Machine(mode)
    for fault, fate, seconds, clock_jump in episodes:
        machine.pass_time(seconds)
        machine.wall += clock_jump
        machine.suffer(fault)
        machine.cycle(fate)
    return machine.taken


@settings(max_examples=300)
@given(EPISODES)
def test_no_sequence_of_faults_crashes_and_clock_jumps_exceeds_a_budget(episodes):
    taken = live_through(episodes, "on")

    assert taken
    for action, times in taken.items():
        limits = books.limits_of(ON, action)
        assert all(
            late - early > limits.budget_window
            for early, late in zip(times, times[limits.budget :], strict=False)
        )


@given(EPISODES)
def test_with_repair_off_nothing_is_ever_chosen(episodes):
    assert not live_through(episodes, "off")


def test_stored_format_1_opens_whole():
    assert msgspec.json.decode(msgspec.json.encode(decode_ledger(STORED.read_bytes()))) == json.loads(
        STORED.read_text()
    )


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"format": 2}, "has format 2"), ({"attempts": None}, "attempts"), ({"saved_at": 1}, "out of order")],
)
def test_ledger_that_cannot_be_trusted_is_a_fault(tmp_path, change, complaint):
    (tmp_path / "ledger.json").write_text(json.dumps(json.loads(STORED.read_text()) | change))

    with pytest.raises(LedgerFault, match=complaint):
        LedgerFile(tmp_path).load()


def test_second_agent_on_a_node_gets_no_ledger(tmp_path):
    first = LedgerFile(tmp_path)
    first.claim()

    with pytest.raises(LedgerFault, match="another agent"):
        LedgerFile(tmp_path).claim()
    first.release()


@pytest.mark.parametrize(
    ("written", "mode"),
    [("on", "on"), ("Off", "off"), ("true", "on"), ("'off'", "off"), ("Dry-Run", "dry-run")],
)
def test_repair_is_read_however_yaml_spells_it(tmp_path, written, mode):
    (tmp_path / "file").write_text(f"agent: {{repair: {written}}}")

    assert read_document(tmp_path / "file", AllSettings).agent.repair == mode
