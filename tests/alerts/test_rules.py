"""Each trouble begins at 600 s, and is tested silent inside its grace, firing past it, and resolved."""

import pytest

from tests.support.rules import STEP, assert_alerts, component, exporter, series

BEFORE, LASTS, AFTER = 600, 1800, 5400
END = BEFORE + LASTS
PAGE, WARNING = {"severity": "critical"}, {"severity": "warning"}


def outage(name, state="unhealthy", **labels):
    return component(name, ("healthy", BEFORE), (state, LASTS), ("healthy", AFTER), **labels)


def gauge(name, good, bad, **labels):
    return series(name, (good, BEFORE), (bad, LASTS), (good, AFTER), **labels)


def age(sync="traffic", **labels):
    return gauge(
        "tunnel_sync_age_seconds", 0, lambda seconds: seconds + 1, sync=sync, replica="cp1", **labels
    )


def counter(name, rise, **labels):
    return series(name, (0, BEFORE), (rise, LASTS + AFTER), **labels)


# Alert, inputs, seconds until it fires, its labels, and when it has resolved.
ALERTS = [
    ("APIServerDown", outage("kube-apiserver"), 120, {**PAGE, "component": "kube-apiserver"}, END),
    ("ComponentDown", outage("kube-scheduler"), 180, {**PAGE, "component": "kube-scheduler"}, END),
    ("ComponentDown", outage("coredns"), 180, {**WARNING, "component": "coredns"}, END),
    ("ComponentDegraded", outage("etcd-main", "degraded"), 900, {**WARNING, "component": "etcd-main"}, END),
    ("EtcdStoreDown", outage("etcd-events"), 60, {**PAGE, "component": "etcd-events"}, END),
    (
        "EtcdAlarm",
        gauge("etcd_alarm", 0, 1, component="etcd-main", alarm="NOSPACE"),
        0,
        {**WARNING, "component": "etcd-main"},
        END,
    ),
    (
        "LeaderChurn",
        counter("leader_changes_total", 6, component="etcd-main"),
        0,
        {**WARNING, "component": "etcd-main"},
        4900,
    ),
    (
        "CertificateExpiring",
        series(
            "certificate_expiry_timestamp_seconds",
            (604800 + BEFORE - 1, END),
            (10**9, AFTER),
            component="x",
            replica="r",
        ),
        900,
        {**WARNING, "component": "x"},
        END,
    ),
    ("TunnelDown", outage("tunnel") + age(), 300, {**PAGE, "component": "tunnel"}, END),
    ("TunnelSyncStale", component("tunnel", ("healthy", 7200)) + age("nodes"), 600, WARNING, END),
    ("TunnelSyncStale", component("tunnel", ("healthy", 7200)) + age("ssh_key"), 900, WARNING, END),
    (
        "NodeFlapping",
        gauge("node_ready_recent_toggles", 4, 5, node="n"),
        0,
        {**WARNING, "node": "n"},
        END + 600,
    ),
    (
        "KubeletUnhealthy",
        outage("kubelet")
        + gauge("replica_state", 0, 1, component="kubelet", replica="n", state="unhealthy")
        + gauge("kubelet_consecutive_failures", 0, 9, node="n"),
        120,
        {**WARNING, "node": "n"},
        END,
    ),
    (
        "NodeInternalIPMissing",
        gauge("node_internal_ip_missing", None, 1, node="n") + gauge("node_ready", 1, 1, node="n"),
        120,
        {**WARNING, "node": "n"},
        END,
    ),
    *(
        (
            "RepairFailing",
            inputs + gauge("repair_ledger_ok", 1, ledger, node="n"),
            0,
            {**WARNING, "node": "n"},
            END,
        )
        for inputs, ledger in (
            (counter("repairs_total", 1, node="n", action="reboot", outcome="failed"), 1),
            (gauge("repair_budget_remaining", 1, 0, node="n", action="reboot"), 1),
            ([], 0),
        )
    ),
    ("Blind", outage("kube-scheduler", "unknown"), 900, {**WARNING, "component": "kube-scheduler"}, END),
]


@pytest.mark.parametrize(
    ("name", "inputs", "grace", "labels", "resolved"), ALERTS, ids=[each[0] for each in ALERTS]
)
def test_alert_is_silent_inside_its_grace_fires_past_it_and_resolves(
    tmp_path, name, inputs, grace, labels, resolved
):
    expected = {BEFORE + grace - STEP: [], BEFORE + grace: [(name, labels)], resolved: []}

    assert_alerts(tmp_path, inputs + exporter(), expected)


def test_exporter_absent_fires_for_each_cluster_that_reported_and_agents_do_not_hide_it(tmp_path):
    inputs = (
        exporter((1, BEFORE), (None, LASTS), (1, AFTER), cluster="lost")
        + exporter(mode="agent", cluster="lost")
        + exporter(cluster="fine")
    )

    firing = [("ExporterAbsent", {**PAGE, "cluster": "lost"})]
    assert_alerts(tmp_path, inputs, {BEFORE + 270: [], BEFORE + 300: firing, END - STEP: firing, END: []})


def test_exporter_absent_fires_if_none_ever_reported(tmp_path):
    inputs = exporter((None, 900), (1, 900), cluster="late")

    assert_alerts(tmp_path, inputs, {270: [], 300: [("ExporterAbsent", PAGE)], 900: []})


def test_several_exporters_make_one_alert_and_only_if_none_sees_it_working(tmp_path):
    inputs = exporter(cluster="a") + exporter(cluster="b")
    for instance, cluster, state in (("1", "a", "unhealthy"), ("2", "a", "unhealthy"), ("3", "a", "unknown")):
        inputs += outage("kube-scheduler", state, instance=instance, cluster=cluster)
    for instance, state in (("4", "unhealthy"), ("5", "healthy")):
        inputs += outage("kube-scheduler", state, instance=instance, cluster="b")

    assert_alerts(
        tmp_path,
        inputs,
        {END - STEP: [("ComponentDown", {**PAGE, "cluster": "a", "component": "kube-scheduler"})]},
    )


def test_page_holds_through_gaps_starting_and_unknown_for_an_hour(tmp_path):
    inputs = component("etcd-main", ("unhealthy", 300), (None, 600), ("starting", 120), ("unknown", 7200))

    page = [("EtcdStoreDown", {**PAGE, "component": "etcd-main"})]
    expected = {**dict.fromkeys((300, 600, 960, 3840), page), 3900: []}
    assert_alerts(tmp_path, inputs + exporter(), expected, 'severity="critical"')


def test_failed_scrape_neither_fires_a_page_nor_sets_its_grace_back(tmp_path):
    blip = component("etcd-main", ("unhealthy", 30), (None, 240), ("healthy", 900))
    interrupted = component("kube-scheduler", ("unhealthy", 90), (None, 30), ("unhealthy", 900))

    page = [("ComponentDown", {**PAGE, "component": "kube-scheduler"})]
    assert_alerts(tmp_path, blip + interrupted + exporter(), {150: [], 180: page, 300: page})


def test_tunnel_that_never_worked_pages_only_after_its_start_up_grace(tmp_path):
    inputs = component("tunnel", ("starting", 600), ("unhealthy", 600))
    inputs += series(
        "tunnel_sync_age_seconds", (lambda seconds: seconds, 1200), sync="traffic", replica="cp1"
    )

    assert_alerts(
        tmp_path, inputs + exporter(), {570: [], 600: [("TunnelDown", {**PAGE, "component": "tunnel"})]}
    )


def test_node_flapping_does_not_itself_flap(tmp_path):
    inputs = series("node_ready_recent_toggles", *[(5, 60), (4, 240), (0, 120)] * 4, node="n")

    assert_alerts(
        tmp_path,
        inputs + exporter(),
        {at: [("NodeFlapping", {**WARNING, "node": "n"})] for at in range(0, 1680, STEP)},
    )


def test_store_page_names_its_resources_and_says_that_it_is_masked(tmp_path):
    inputs = (
        outage("etcd-events")
        + outage("etcd-main")
        + gauge("etcd_failure_masked", 0, 1, component="etcd-events")
    )
    for resource in ("leases", "events"):
        inputs += gauge("etcd_resource_info", 1, 1, component="etcd-events", resource=resource)
    descriptions = {
        "etcd-events": "It holds events, leases. An apiserver masks this: it still reports ready.",
        "etcd-main": "It holds every resource that has no store of its own.",
    }
    alerts = [
        {
            "exp_labels": {**PAGE, "component": store, "kind": "etcd"},
            "exp_annotations": {
                "summary": f"The store {store} is down. Do not restart the apiservers.",
                "description": description,
                "runbook_url": "docs/runbooks/KubeVitalsEtcdStoreDown.md",
            },
        }
        for store, description in descriptions.items()
    ]

    check = {"eval_time": "900s", "alertname": "KubeVitalsEtcdStoreDown", "exp_alerts": alerts}
    assert_alerts(tmp_path, inputs + exporter(), {0: []}, alert_rule_tests=[check])


WELL = ("healthy", 1800)
ROUTINE = {
    "rolling upgrade of three hosts": [
        *(
            each
            for name in ("kube-apiserver", "kube-scheduler", "etcd-main", "tunnel")
            for each in component(name, *[("healthy", 60), ("degraded", 480)] * 3, WELL)
        ),
        *series("leader_changes_total", *((count, 540) for count in range(4)), component="kube-scheduler"),
    ],
    "upgrade of a lone control plane": [
        *component("kube-apiserver", ("healthy", 300), ("unhealthy", 90), WELL),
        *component("etcd-main", ("healthy", 120), ("unhealthy", 30), ("healthy", 150), ("unknown", 90), WELL),
        *component("kube-scheduler", ("healthy", 300), ("unhealthy", 150), WELL),
    ],
    "leader handover": component("kube-scheduler", ("healthy", 300), ("unhealthy", 30), WELL),
    "one missed key sync": series(
        "tunnel_sync_age_seconds", (lambda seconds: seconds, 630), (0, 1200), sync="ssh_key"
    ),
    "new node": [
        *series("node_ready", (None, 300), (0, 120), (1, 1500), node="new"),
        *series("node_ready_recent_toggles", (None, 300), (0, 1620), node="new"),
        *component("kubelet", (None, 300), ("starting", 120), WELL),
    ],
    "scale-down": [
        *series("node_ready", (1, 300), (0, 60), (None, 1500), node="old"),
        *series(
            "replica_state",
            (0, 300),
            (1, 60),
            (None, 1500),
            component="kubelet",
            replica="old",
            state="unhealthy",
        ),
        *exporter((1, 360), (None, 1500), mode="agent", instance="old"),
    ],
    "managed cluster": [
        *component("kube-apiserver", WELL),
        *component("etcd-main", WELL),
        *series(
            "replica_state", (1, 1800), component="kube-apiserver", replica="10.0.0.1:443", state="unknown"
        ),
    ],
}


@pytest.mark.parametrize("name", ROUTINE)
def test_routine_work_alerts_nobody(tmp_path, name):
    assert_alerts(tmp_path, ROUTINE[name] + exporter(), {at: [] for at in range(0, 1800, STEP)})
