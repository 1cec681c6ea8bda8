import pytest

from kubevitals.model.observations import EtcdReply, Member, Reply
from kubevitals.model.reasons import Reason
from tests.support.world import NOW, answered, failed, identity, outcome, plan, static, verdicts

URLS = [f"http://10.0.0.{number}:2379" for number in (1, 2, 3)]
MEMBERS = tuple(Member(number, f"m{number}", (url,)) for number, url in enumerate(URLS, 1))
PLAN = plan(
    static("kube-apiserver", "cp1", f"--etcd-servers={','.join(URLS)}"), memberships={"etcd-main": MEMBERS}
)
STORE = PLAN.get("etcd-main")
READS, NO_READS, NO_APISERVER = (
    answered(Reply()),
    answered(Reply(), Reason.READ_FAILED),
    failed(Reason.REFUSED),
)
DEAD, FAR = failed(Reason.REFUSED), failed(Reason.UNREACHABLE, reached=False)


def up(number, quorum=True, at=NOW, **fields):
    reply = EtcdReply(
        **{"member_id": number, "leader_id": 1, "quorum": quorum, "index": 9, "applied": 9, **fields}
    )
    return answered(reply, Reason.NO_QUORUM if quorum is False else None, at)


def judged(members, reads, **facts):
    tracks = dict(zip(STORE.endpoints, members, strict=True)) | dict.fromkeys(STORE.reads, reads)
    return verdicts(PLAN, tracks, **facts)["etcd-main"]


@pytest.mark.parametrize(
    ("members", "reads", "expected", "tolerance"),
    [
        ([up(1), up(2), up(3)], READS, ("healthy", "ok"), 1),
        ([up(1), up(2), up(3)], NO_APISERVER, ("healthy", "ok"), 1),
        ([up(1), up(2), up(3)], NO_READS, ("unhealthy", "read_failed"), 1),
        ([up(1), up(2), DEAD], READS, ("degraded", "replicas_down"), 0),
        ([up(1), up(2), up(3, quorum=False)], READS, ("degraded", "replicas_down"), 0),
        ([up(1), up(2), failed(Reason.TIMEOUT, reached=False)], READS, ("degraded", "replicas_down"), 0),
        ([up(1), up(2), FAR], READS, ("healthy", "ok"), None),
        ([FAR, FAR, FAR], READS, ("healthy", "ok"), None),
        ([FAR, FAR, FAR], NO_APISERVER, ("unknown", "stale"), None),
        ([up(1, quorum=False), DEAD, DEAD], NO_READS, ("unhealthy", "no_quorum"), 0),
        ([up(1, at=NOW - 4), DEAD, DEAD], answered(Reply(), at=NOW - 4), ("unhealthy", "no_quorum"), 0),
        ([up(1, alarms=("NOSPACE",)), up(2), up(3)], READS, ("unhealthy", "no_space"), 1),
        ([up(1, alarms=("CORRUPT",)), up(2), up(3)], READS, ("unhealthy", "corrupt"), 1),
        ([up(1), up(2), up(3, cluster_id=7)], READS, ("degraded", "split_cluster"), 1),
        ([None, None, None], READS, ("starting", "pending"), None),
    ],
)
def test_store_is_judged_by_its_members_and_by_reads(members, reads, expected, tolerance):
    verdict = judged(members, reads)

    assert (outcome(verdict), verdict.details["failure_tolerance"]) == (expected, tolerance)


def test_after_our_restart_a_store_whose_leases_look_stopped_is_not_called_healthy():
    sights = [identity(silent=2, changed=False, stamped=300)]

    assert outcome(judged([up(1), up(2), up(3)], READS, sights=sights, fresh_for=2)) == (
        "starting",
        "pending",
    )


def test_lag_compares_only_answers_given_together():
    members = [up(1, index=500, applied=500), up(2, index=100, applied=90), up(3, at=NOW - 5)]

    lag = {each.labels[1]: each.value for each in judged(members, READS).samples if "lag" in each.metric.name}

    assert lag == {"m1": 0, "m2": 410, "m3": 0}


def test_where_the_layout_is_unknown_events_are_not_blamed_for_the_main_store():
    found = plan()
    reads = [*found.get("etcd-main").reads, *found.get("etcd-events").reads]

    both = verdicts(found, dict.fromkeys(reads, NO_READS))

    assert outcome(both["etcd-main"]) == ("unhealthy", "read_failed")
    assert outcome(both["etcd-events"]) == ("unknown", "store_down")
