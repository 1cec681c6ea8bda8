import pytest

from kubevitals.config.settings import ComponentSettings, Settings
from kubevitals.discovery.catalog import SYSTEM_PODS
from kubevitals.model import limits
from kubevitals.model.objects import SYSTEM_LEASES
from kubevitals.model.reasons import Problem, Reason
from tests.support.world import (
    NOW,
    answered,
    checks,
    failed,
    identity,
    lease,
    node,
    outcome,
    plan,
    pod,
    static,
    targets,
    verdicts,
)  # fmt: skip

SCHEDULER = "kube-scheduler"
JUST_CREATED = "1970-01-01T02:46:00Z"  # 40 s before NOW


def one_scheduler(track, *flags, sights=(), options=None, **facts):
    found = plan(static(SCHEDULER, "cp1", *flags, **(options or {})))
    return verdicts(found, {targets(found, SCHEDULER)["cp1"]: track}, sights, **facts)[SCHEDULER]


@pytest.mark.parametrize(
    ("track", "state", "evidence"),
    [
        (answered(), "healthy", "probe"),
        (failed(Reason.REFUSED, reached=False), "unhealthy", "probe"),
        (failed(Reason.CERTIFICATE_EXPIRED, reached=False), "unhealthy", "probe"),
        (checks("leaderElection"), "unhealthy", "probe"),
        (failed(Reason.TIMEOUT), "unhealthy", "probe"),
        (failed(Reason.UNREACHABLE), "unhealthy", "probe"),
        (failed(Reason.TIMEOUT, reached=False), "healthy", "pod"),
        (failed(Reason.UNREACHABLE, reached=False), "healthy", "pod"),
        (failed(Reason.TLS_ERROR), "healthy", "pod"),
        (answered(problem=Reason.FORBIDDEN), "healthy", "pod"),
        (None, "starting", "none"),
    ],
)
def test_replica_is_judged_by_the_best_evidence_that_can_tell(track, state, evidence):
    (replica,) = one_scheduler(track).replicas

    assert (replica.state, replica.evidence) == (state, evidence)


@pytest.mark.parametrize(
    ("reason", "state"),
    [(Reason.UNAUTHORIZED, "unknown"), (Reason.TLS_ERROR, "unknown"), (Reason.DNS_ERROR, "unknown"),
     (Reason.UNREACHABLE, "unknown"), (Reason.PROBE_ERROR, "unknown"), (Reason.TIMEOUT, "unhealthy")],
)  # fmt: skip
def test_url_that_never_answered_is_unknown_unless_it_took_the_connection(reason, state):
    found = plan(settings=Settings(components=(ComponentSettings(name="x", urls=("http://x",)),)))

    assert outcome(verdicts(found, {targets(found, "x")["x:80"]: failed(reason, reached=False)})["x"]) == (
        state,
        reason,
    )


@pytest.mark.parametrize(
    ("sight", "facts", "expected"),
    [
        (lease(SCHEDULER, silent=19), {}, ("healthy", "ok")),
        (lease(SCHEDULER, silent=21), {}, ("unhealthy", "no_leader")),
        (lease(SCHEDULER, silent=21, duration=137), {}, ("healthy", "ok")),
        (lease(SCHEDULER, holder="", silent=10, duration=1), {}, ("healthy", "ok")),
        (lease(SCHEDULER, silent=25), {"unconfirmed": 9}, ("healthy", "ok")),
        (lease(SCHEDULER, silent=90), {"fresh_for": 3}, ("starting", "pending")),
        (lease(SCHEDULER, silent=1, changed=False), {}, ("starting", "pending")),
        (lease(SCHEDULER, stamped=3600), {}, ("healthy", "ok")),
        (
            lease(SCHEDULER, silent=6, changed=False, stamped=8),
            {"one_shot": True, "fresh_for": 6},
            ("healthy", "ok"),
        ),
        (
            lease(SCHEDULER, silent=6, changed=False, stamped=30),
            {"one_shot": True, "fresh_for": 6},
            ("unhealthy", "no_leader"),
        ),
    ],
)
def test_scheduler_that_answers_still_needs_a_leader(sight, facts, expected):
    assert outcome(one_scheduler(answered(), sights=[sight], **facts)) == expected


def test_without_leader_election_a_left_over_lease_means_nothing():
    verdict = one_scheduler(answered(), "--leader-elect=false", sights=[lease(SCHEDULER, silent=900)])

    assert outcome(verdict) == ("healthy", "ok")


def test_leases_that_stop_together_blame_the_store():
    found = plan(leases=[SCHEDULER])

    judged = verdicts(found, sights=[lease(SCHEDULER, silent=25), identity(silent=28)])

    assert outcome(judged["etcd-main"]) == ("unhealthy", "writes_stalled")
    assert outcome(judged[SCHEDULER]) == ("unknown", "writes_stalled")


def test_refusal_by_a_firewall_does_not_outweigh_a_lease_that_goes_on():
    verdict = one_scheduler(failed(Reason.REFUSED, reached=False), sights=[lease(SCHEDULER)])

    assert (verdict.state, verdict.replicas[0].evidence) == ("healthy", "lease")


@pytest.mark.parametrize(
    ("options", "facts", "state"),
    [
        ({"creationTimestamp": JUST_CREATED}, {}, "starting"),
        ({"creationTimestamp": JUST_CREATED}, {"one_shot": True}, "starting"),
        ({"creationTimestamp": JUST_CREATED}, {"startup_grace": 30}, "unhealthy"),
        ({"creationTimestamp": JUST_CREATED}, {"worked": frozenset({(SCHEDULER, "cp1")})}, "unhealthy"),
        ({}, {}, "unhealthy"),
    ],
)
def test_grace_counts_from_the_pods_creation_and_only_until_it_has_worked(options, facts, state):
    track = failed(Reason.REFUSED, reached=False, first_try=NOW)

    assert one_scheduler(track, options={"ready": False, **options}, **facts).state == state


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({"down": ["cp1"]}, ("unhealthy", "node_not_ready")),
        ({"blind": {SYSTEM_PODS: Problem(Reason.REFUSED, "")}}, ("unknown", "stale")),
        ({"blind": {SYSTEM_LEASES: Problem(Reason.TIMEOUT, "")}}, ("unknown", "stale")),
    ],
)
def test_ready_pod_counts_only_while_its_node_is_ready_and_our_copy_is_fresh(facts, expected):
    assert (
        outcome(verdicts(plan(static(SCHEDULER, "cp1", "--bind-address=127.0.0.1")), **facts)[SCHEDULER])
        == expected
    )


def test_vanished_static_pod_is_down_until_its_node_goes_too():
    first, second = (static(SCHEDULER, name, "--bind-address=127.0.0.1") for name in ("cp1", "cp2"))
    gone = plan(first, previous=plan(first, second))

    assert [outcome(each) for each in verdicts(gone)[SCHEDULER].replicas] == [
        ("healthy", "ok"),
        ("unhealthy", "vanished"),
    ]
    assert verdicts(plan(first, nodes=["cp1"], previous=gone))[SCHEDULER].state == "healthy"


def test_component_is_absent_until_seen_or_expected():
    deployed = pod("s-1", {"k8s-app": SCHEDULER}, static=False)

    assert SCHEDULER not in verdicts(plan())
    assert outcome(verdicts(plan(previous=plan(deployed)))[SCHEDULER]) == ("unhealthy", "missing")
    assert outcome(verdicts(plan(settings=Settings(expect=(SCHEDULER,))))[SCHEDULER]) == (
        "unhealthy",
        "missing",
    )
    assert SCHEDULER not in verdicts(plan(deployed, settings=Settings(ignore=(SCHEDULER,))))


def test_terminating_pods_and_agents_on_dead_nodes_do_not_count():
    settings = Settings(components=(ComponentSettings(name="x", selector="app=x"),))
    agent = {"static": False, "ownerReferences": [{"kind": "DaemonSet"}]}
    pods = [
        pod("stays", {"app": "x"}, **agent),
        pod("leaves", {"app": "x"}, static=False, deletionTimestamp="2026-01-01T00:00:00Z"),
        pod("stranded", {"app": "x"}, node="cp2", **agent),
    ]

    assert list(targets(plan(*pods, nodes=["cp1", node("cp2", ready=False)], settings=settings), "x")) == [
        "stays"
    ]


def test_selector_past_the_limit_is_refused_and_the_rest_go_on():
    settings = Settings(components=(ComponentSettings(name="x", selector="app=x"),))
    pods = [pod(f"x{n}", {"app": "x"}, static=False) for n in range(limits.TARGETS + 1)]

    judged = verdicts(plan(*pods, settings=settings))

    assert outcome(judged["x"]) == ("unknown", "too_many_targets")
    assert judged["kube-apiserver"].state == "healthy"


@pytest.mark.parametrize(
    ("track", "expected"),
    [
        (checks("etcd", "etcd-readiness"), ("degraded", "store_down")),
        (checks("SSH Tunnel Check"), ("healthy", "ok")),
        (checks("etcd", "informer-sync"), ("unhealthy", "check_failed")),
        (answered(problem=Reason.BAD_STATUS), ("unhealthy", "bad_status")),
    ],
)
def test_apiserver_is_not_blamed_for_what_it_depends_on(track, expected):
    found = plan(static("kube-apiserver", "cp1"))

    judged = verdicts(found, dict.fromkeys(found.get("kube-apiserver").targets(), track))

    assert outcome(judged["kube-apiserver"]) == expected


def test_apiservers_out_of_reach_are_judged_by_their_identity_leases():
    found = plan(static("kube-apiserver", "cp1"), static("kube-apiserver", "cp2"))
    far = dict.fromkeys(targets(found, "kube-apiserver").values(), failed(Reason.UNREACHABLE, reached=False))

    verdict = verdicts(found, far, [identity("cp1"), identity("cp2", silent=31)])["kube-apiserver"]

    assert [(each.state, each.evidence) for each in verdict.replicas] == [
        ("healthy", "lease"),
        ("unhealthy", "lease"),
    ]


@pytest.mark.parametrize("component", [SCHEDULER, "kube-apiserver"])
@pytest.mark.parametrize(
    ("peer", "silence", "state"),
    [
        (answered(), Reason.TIMEOUT, "unhealthy"),
        (answered(), Reason.UNREACHABLE, "healthy"),
        (failed(Reason.TIMEOUT, reached=False), Reason.TIMEOUT, "healthy"),
    ],
)
def test_replica_that_only_takes_the_connection_is_frozen_if_its_peer_answers(
    component, peer, silence, state
):
    found = plan(static(component, "cp1"), static(component, "cp2"))
    tracks = dict(
        zip(targets(found, component).values(), (peer, failed(silence, reached=False)), strict=True)
    )

    assert verdicts(found, tracks)[component].replicas[1].state == state


def test_leader_that_never_answered_us_is_not_frozen_while_it_renews_its_lease():
    found = plan(static(SCHEDULER, "cp1"), static(SCHEDULER, "cp2"))
    tracks = {targets(found, SCHEDULER)["cp1"]: failed(Reason.TIMEOUT, reached=False)}

    assert outcome(verdicts(found, tracks, [lease(SCHEDULER)])[SCHEDULER]) == ("healthy", "ok")
