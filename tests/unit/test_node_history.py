import pytest

from kubevitals.model.facts import Facts
from kubevitals.model.objects import NODES, Node
from kubevitals.model.reasons import Problem, Reason
from kubevitals.verdicts.nodes import NodeHistory


def node(status, since=0, uid="a", **fields):
    return Node(
        **{"name": "n", "uid": uid, "status": status, "since": since, "internal_ips": ("10.0.0.1",), **fields}
    )


def report(*sightings, now=1000, **facts):
    """A sighting is a node, or a node in a list if a new list brought it. The nth is seen at 900 + n."""
    history = NodeHistory()
    for number, each in enumerate(sightings):
        listed = isinstance(each, list)
        history.see(each[0] if listed else each, 900 + number, 900 + number, after_gap=listed)
    return history.report(Facts(now=now, cluster_time=now, **facts), 600)


def row(*sightings, **options):
    (only,) = (each for shard in report(*sightings, **options).shards for each in shard)
    return only


@pytest.mark.parametrize(
    ("sightings", "toggles"),
    [
        ([node("True"), node("False"), node("Unknown"), node("True")], 1),
        ([node("False"), node("True")], 0),
        ([node(""), node("Unknown", 90, reason="NodeStatusNeverUpdated"), node("True")], 0),
        ([[node("Unknown", since=800)], node("True")], 1),
        ([node("True"), node("False"), node("False", uid="b"), node("True", uid="b")], 0),
        ([node("True"), node("False"), node("True"), node("True", uid="b")], 0),
        ([node("True", 10), [node("True", 890)]], 1),
        ([node("True", 10), node("True", 890)], 0),
        ([node("True", 10), [node("False", 890)]], 0),
        ([node("True", 10), [node("True", 10, reason="x")]], 0),
        ([node("True", 10), node("False", 20), [node("False", 890)]], 1),
    ],
)
def test_returns_to_ready_are_counted(sightings, toggles):
    counted = row(*sightings)

    assert (counted.toggles, counted.recent_toggles) == (toggles, toggles)


def test_toggles_leave_the_window_by_when_they_happened():
    assert row(node("True"), node("False"), node("True"), now=1501).recent_toggles == 1
    assert row(node("True"), node("False"), node("True"), now=1503).recent_toggles == 0
    old = row(node("True", 10), [node("True", 100)])
    assert (old.toggles, old.recent_toggles) == (1, 0)


def test_outage_that_began_before_we_looked_is_measured_from_its_stamp():
    histogram = report([node("Unknown", since=800)], node("True")).samples[0].value

    assert (sum(histogram.counts), histogram.total) == (1, 101)


@pytest.mark.parametrize(
    ("sightings", "missing"),
    [
        ([node("True"), node("False", internal_ips=(), external_ips=("1.1.1.1",))], True),
        ([node("True", internal_ips=())], True),
        ([node("True", internal_ips=(), external_ips=("1.1.1.1",))], False),
        ([node("False", internal_ips=())], False),
        ([node("True"), node("True", internal_ips=()), node("True")], False),
    ],
)
def test_internal_ip_is_missing_if_lost_or_if_a_ready_node_has_no_ip(sightings, missing):
    assert row(*sightings).ip_missing is missing


def test_stale_copy_accuses_no_node():
    stale = report(node("False"), blind={NODES: Problem(Reason.REFUSED, "refused")})

    assert (stale.message, stale.troubled) == ("unknown (refused)", ())


@pytest.mark.parametrize(
    ("statuses", "troubled"),
    [("True", False), ("True False", True), ("True False True", False), ("True False True False True", True)],
)
def test_node_is_troubled_while_not_ready_or_after_more_than_a_reboot(statuses, troubled):
    assert bool(report(*map(node, statuses.split())).troubled) is troubled


def test_reason_of_the_last_outage_is_kept():
    ready, down = node("True", reason="KubeletReady"), node("False", reason="PLEG")

    assert [row(ready).reason, row(ready, down, ready).reason, row(ready, down, ready, ready).reason] == [
        "",
        "PLEG",
        "PLEG",
    ]


def test_outage_is_measured_from_when_it_began_however_it_changes():
    histogram = (
        report(*map(node, ("True", "False", "Unknown", "True", "True", "False", "True"))).samples[0].value
    )

    assert (sum(histogram.counts), histogram.total) == (2, 2 + 1)


def test_toggle_of_a_node_that_has_gone_is_not_taken_from_its_namesake():
    history = NodeHistory()
    for name in ("n", "deleted"):
        for status in ("True", "False", "True"):
            history.see(node(status, name=name), 0, 0, after_gap=False)
    history.forget("deleted")
    history.see(node("True", uid="b"), 1, 1, after_gap=False)

    shards = history.report(Facts(now=1000, cluster_time=1000), 600).shards

    assert [(each.name, each.recent_toggles) for shard in shards for each in shard] == [("n", 0)]
