import json

import pytest

from kubevitals.config.settings import Settings, TunnelSettings
from kubevitals.model.observations import CanaryReply, SshSyncReply
from kubevitals.model.reasons import Problem, Reason
from kubevitals.net.http import Response
from kubevitals.probes.canary import Outcome, outcome_of
from kubevitals.probes.crossings import FIRST_ROUND, Crossings
from kubevitals.probes.ssh import parse_ages
from tests.support.world import (
    NOW,
    answered,
    container,
    failed,
    outcome,
    plan,
    pod,
    static,
    targets,
    verdicts,
)

CROSSING = answered(CanaryReply(crossed_at=NOW, proven=3))
NOTHING = answered(CanaryReply(nothing_to_ask=Problem(Reason.TRAFFIC_UNPROVEN, "no pod")))
AGENT = pod("agent", {"k8s-app": "konnectivity-agent"}, static=False)
SERVER = pod(
    "konnectivity-server-cp1",
    {},
    container("konnectivity-server-container", "/proxy-server", "--health-port=8134"),
)
EGRESS, SSH = "--egress-selector-config-file=/e", "--ssh-user=core"


def tunnel(found, canary, more=None):
    planned = found.get("tunnel")
    tracks = {each.target: canary for each in (*planned.paths, planned.entrance)}
    return verdicts(found, tracks | (more or {})).get("tunnel")


def ages(verdict):
    return {
        each.labels[1]: each.value
        for each in verdict.samples
        if each.metric.name.endswith("sync_age_seconds")
    }


@pytest.mark.parametrize(
    ("flag", "pods", "kind"),
    [("", [], "direct"), (EGRESS, [], "other"), (EGRESS, [AGENT], "konnectivity"), (SSH, [], "ssh")],
)
def test_tunnel_is_recognised(flag, pods, kind):
    assert plan(static("kube-apiserver", "cp1", flag), *pods).get("tunnel").type == kind


def test_with_no_tunnel_and_nothing_to_ask_there_is_no_component():
    assert tunnel(plan(), NOTHING) is None
    assert tunnel(plan(settings=Settings(tunnel=TunnelSettings(canary="off"))), None) is None
    assert outcome(tunnel(plan(), CROSSING)) == ("healthy", "ok")


def test_with_nothing_to_ask_the_parts_speak_and_there_is_no_traffic_age():
    found = plan(AGENT, SERVER)
    server = targets(found, "konnectivity-server")["cp1"]

    well, ill = tunnel(found, NOTHING), tunnel(found, NOTHING, {server: failed(Reason.REFUSED)})

    assert (server.url, server.admin_url) == ("http://10.0.0.1:8134", None)
    assert (outcome(well), ages(well)) == (("healthy", "traffic_unproven"), {})
    assert "traffic is unproven" in well.message
    assert ill.state == "unhealthy"


def test_frozen_tunnel_is_unhealthy_although_its_parts_pass():
    frozen = answered(
        CanaryReply(crossed_at=NOW - 20, dead=True, cut_off=(("w1", "no answer"),)), Reason.NODES_CUT_OFF
    )

    verdict = tunnel(plan(AGENT, SERVER), frozen)

    assert (outcome(verdict), ages(verdict)) == (("unhealthy", "no_traffic"), {"traffic": 20})


def test_dead_apiserver_is_not_a_dead_tunnel():
    verdict = tunnel(plan(AGENT), failed(Reason.REFUSED))

    assert (verdict.state, ages(verdict)) == ("unknown", {})


def test_only_a_bounded_sample_of_agents_is_probed_and_it_shows_the_unready():
    agents = [
        pod(
            f"a{n}",
            {"k8s-app": "konnectivity-agent"},
            static=False,
            ip=f"10.1.{n // 250}.{n % 250}",
            ready=n != 77,
        )
        for n in range(500)
    ]

    sample = targets(plan(*agents), "konnectivity-agent")

    assert len(sample) <= 11
    assert "a77" in sample


@pytest.mark.parametrize(
    ("provider", "text", "expected", "revealed"),
    [
        ("gce", "ok", ("healthy", "ok"), {}),
        (
            "gce",
            "internal server error: SSHKey sync is taking too long: 936",
            ("degraded", "sync_stale"),
            {"ssh_key": 936},
        ),
        ("", "internal server error: SSHKey sync is taking too long: 936", ("healthy", "ok"), {}),
        (
            "",
            "internal server error: Tunnel sync is taking to long: 601",
            ("degraded", "sync_stale"),
            {"nodes": 601},
        ),
    ],
)
def test_stale_ssh_sync_with_working_traffic_degrades_only_where_it_applies(
    provider, text, expected, revealed
):
    found = plan(static("kube-apiserver", "cp1", SSH, f"--cloud-provider={provider}"))
    reply = parse_ages(text)

    verdict = tunnel(found, CROSSING, dict.fromkeys(found.get("tunnel").ssh_syncs.values(), answered(reply)))

    assert isinstance(reply, SshSyncReply)
    assert (outcome(verdict), ages(verdict)) == (expected, {"traffic": 0, **revealed})


def status(code, message, kind=""):
    return Response(
        code, {}, json.dumps({"status": "Failure", "message": message, "details": {"kind": kind}}).encode()
    )


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (Response(200, {}, b"x"), Outcome.CROSSED),
        (status(400, 'container "main" is waiting to start'), Outcome.CROSSED),
        (status(404, "the server could not find the requested resource", "pods/log"), Outcome.CROSSED),
        (Response(500, {}, b"[-]syncloop failed"), Outcome.CROSSED),
        (status(404, 'pods "x" not found', "pods"), Outcome.NO_NEWS),
        (status(429, "too many requests"), Outcome.NO_NEWS),
        (status(403, 'cannot get resource "nodes/proxy"', "nodes"), Outcome.FORBIDDEN),
        (status(503, "error trying to reach service: No agent available"), Outcome.BLOCKED),
        (status(503, "No SSH tunnels currently open"), Outcome.BLOCKED),
        (
            status(
                500, 'Get "https://10.0.0.5:10250/x": dial tcp 10.0.0.1:8131: connect: connection refused'
            ),
            Outcome.BLOCKED,
        ),
        (
            status(500, 'Get "https://10.0.0.5:9/x": dial tcp 10.0.0.5:9: connect: connection refused'),
            Outcome.REFUSED,
        ),
        (status(503, "dial tcp 10.0.0.5:10250: connect: connection refused"), Outcome.REFUSED),
        (status(503, "ssh: rejected: connect failed (Connection refused)"), Outcome.REFUSED),
    ],
)
def test_reply_shows_whether_the_request_crossed(response, expected):
    assert outcome_of(response) is expected


def play(crossings, nodes, works, rounds, kubelets_renew=True):
    sizes = []
    for number in range(rounds):
        chosen = crossings.next_round(nodes)
        sizes.append(len(chosen))
        for node in chosen:
            if works(node):
                crossings.crossed(node, number)
            else:
                crossings.failed(node, "", number if kubelets_renew else 0, assume_alive=False)
    return sizes


def test_rotation_reaches_every_node_at_a_rate_that_ignores_the_clusters_size():
    nodes, crossings = [f"n{n}" for n in range(5000)], Crossings(17)

    sizes = play(crossings, nodes, lambda node: True, 1700)

    assert (sizes[0], max(sizes[1:]), crossings.reply().proven) == (FIRST_ROUND, 4, 5000)


def test_one_lost_request_or_dead_kubelets_cut_nothing_off():
    crossings = Crossings(0)

    play(crossings, ["a"], lambda node: False, 1)
    assert crossings.reply().cut_off == ()
    play(crossings, ["a"], lambda node: False, 20, kubelets_renew=False)
    assert (crossings.reply().cut_off, crossings.dead) == ((), False)


def test_long_run_of_cut_off_nodes_is_not_a_dead_tunnel_and_a_dead_one_is_asked_little():
    nodes, crossings = [f"n{n}" for n in range(5000)], Crossings(0)

    play(crossings, nodes, lambda node: node == "n0", 100)
    assert (bool(crossings.reply().cut_off), crossings.dead) == (True, False)
    assert play(crossings, nodes, lambda node: False, 5)[2:] == [1, 1, 1]
    play(crossings, nodes, lambda node: True, 1)
    assert (crossings.reply().cut_off, crossings.dead) == ((), False)
