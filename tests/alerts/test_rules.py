"""Each trouble begins at 600 s, and is tested silent inside its grace, firing past it, and resolved."""

import json
import re

import pytest
import yaml

from lab import RULES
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
        gauge("node_flapping_toggles", 4, 5, node="n"),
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
        gauge("node_internal_ip_missing", None, 1, node="n"),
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
    (
        "ComponentDown",
        outage("admission", kind="control-plane"),
        180,
        {**PAGE, "component": "admission"},
        END,
    ),
    ("ComponentDown", outage("tunnel", kind="custom"), 180, {**WARNING, "component": "tunnel"}, END),
    ("Risk", gauge("risk_info", None, 1, risk="version_skew", subject="kubelet"), 900, WARNING, END + STEP),
    (
        "LabelConflict",
        gauge("component_state", None, 1, exported_component="etcd-main", component="x"),
        300,
        WARNING,
        END,
    ),
    ("LabelConflict", gauge("component_state", None, 1, cause="x"), 300, WARNING, END),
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


@pytest.mark.parametrize("blindness", ["unknown", None])
@pytest.mark.parametrize("seen_by", ["a", "restarted"])
def test_page_that_has_resolved_stays_resolved_when_sight_is_lost(tmp_path, seen_by, blindness):
    later = [("healthy", 900), (blindness, 1800)]
    if seen_by == "a":
        inputs = component("etcd-main", ("unhealthy", 300), *later)
    else:
        inputs = component("etcd-main", ("unhealthy", 300), (None, 2700))
        inputs += component("etcd-main", (None, 300), *later, instance=seen_by)

    page = [("EtcdStoreDown", {**PAGE, "component": "etcd-main"})]
    expected = {270: page} | {at: [] for at in range(300, 3000, STEP)}
    assert_alerts(tmp_path, inputs + exporter(), expected, 'severity="critical"')


def test_exporter_that_was_wrong_and_has_gone_is_not_believed_when_the_other_loses_sight(tmp_path):
    inputs = component("etcd-main", ("unhealthy", 300), (None, 2700), instance="wrong")
    inputs += component("etcd-main", ("healthy", 900), ("unknown", 2100), uptime=86400)
    inputs += component("kube-apiserver", ("healthy", 900), ("unhealthy", 2100), uptime=86400)

    page = [("APIServerDown", {**PAGE, "component": "kube-apiserver"})]
    expected = {at: page * (at >= 1020) for at in range(0, 3000, STEP)}
    assert_alerts(tmp_path, inputs + exporter(), expected, 'severity="critical"')


def test_page_holds_when_one_exporter_never_saw_the_outage_and_the_other_restarts(tmp_path):
    inputs = component("etcd-main", ("healthy", 300), ("unhealthy", 120), (None, 120), ("unknown", 900))
    inputs += component("etcd-main", ("healthy", 300), ("unknown", 1140), instance="blind")

    page = [("EtcdStoreDown", {**PAGE, "component": "etcd-main"})]
    expected = dict.fromkeys(range(360, 1410, STEP), page)
    assert_alerts(tmp_path, inputs + exporter(), expected, 'severity="critical"')


def test_failed_scrape_of_the_exporter_that_asks_etcd_itself_does_not_resolve_its_page(tmp_path):
    inputs = component("etcd-main", ("unhealthy", 300), (None, 30), ("unhealthy", 300))
    inputs += series("etcd_alarm", (1, 300), (None, 30), (1, 300), component="etcd-main", alarm="NOSPACE")
    inputs += component("etcd-main", ("healthy", 630), instance="no-credentials")

    page = [("EtcdStoreDown", {**PAGE, "component": "etcd-main"})]
    expected = dict.fromkeys(range(60, 600, STEP), page)
    assert_alerts(tmp_path, inputs + exporter(), expected, 'severity="critical"')


def test_outage_pages_from_the_series_of_the_previous_release(tmp_path):
    inputs = [each for each in outage("kube-scheduler") if "component_state" in each["series"]]

    page = [("ComponentDown", {**PAGE, "component": "kube-scheduler"})]
    assert_alerts(tmp_path, inputs + exporter(), {BEFORE + 150: [], BEFORE + 180: page, END: []})


def test_symptom_of_a_flapping_cause_is_not_flapping_itself(tmp_path):
    spells = [("healthy", 1200), *[("unhealthy", 60), ("healthy", 30)] * 20]
    inputs = component("etcd-main", *spells) + component("kube-apiserver", *spells, cause="etcd-main")

    firing = [("ComponentFlapping", {**PAGE, "component": "etcd-main"})]
    assert_alerts(tmp_path, inputs + exporter(), {2700: firing})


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
    inputs = series("node_flapping_toggles", *[(5, 60), (4, 240), (None, 120)] * 4, node="n")

    assert_alerts(
        tmp_path,
        inputs + exporter(),
        {at: [("NodeFlapping", {**WARNING, "node": "n"})] for at in range(0, 1680, STEP)},
    )


def test_store_page_names_its_resources_reason_replicas_and_next_step(tmp_path):
    inputs = (
        outage("etcd-events")
        + outage("etcd-main")
        + gauge("etcd_failure_masked", 0, 1, component="etcd-events")
    )
    for resource in ("leases", "events"):
        inputs += gauge("etcd_resource_info", 1, 1, component="etcd-events", resource=resource)
    inputs += gauge("component_reason_info", None, 1, component="etcd-main", reason="no_quorum")
    inputs += gauge("component_advice_info", None, 1, component="etcd-main", advice="Start them.")
    inputs += outage("kube-scheduler", cause="etcd-main")
    for replica in ("cp3", "cp2"):
        inputs += gauge("replica_state", 0, 1, component="etcd-main", replica=replica, state="unhealthy")
    descriptions = {
        "etcd-events": "It holds events, leases. An apiserver masks this: it still reports ready.",
        "etcd-main": "It holds every resource that has no store of its own. "
        "Reason: no_quorum. Replicas: cp2 cp3. Symptoms: kube-scheduler. Next step: Start them.",
    }
    alerts = [
        {
            "exp_labels": {**PAGE, "component": store, "kind": "etcd"},
            "exp_annotations": {
                "summary": f"The store {store} is down.",
                "description": description,
                "runbook_url": "docs/runbooks/KubeVitalsEtcdStoreDown.md",
            },
        }
        for store, description in descriptions.items()
    ]

    check = {"eval_time": "900s", "alertname": "KubeVitalsEtcdStoreDown", "exp_alerts": alerts}
    assert_alerts(tmp_path, inputs + exporter(), {0: []}, alert_rule_tests=[check])


@pytest.mark.parametrize(
    ("name", "down", "up", "severity"),
    [
        ("kube-apiserver", 120, 30, PAGE),
        ("etcd-main", 60, 30, PAGE),
        ("kube-scheduler", 30, 120, WARNING),
        ("gateway", 120, 30, WARNING),
    ],
)
def test_outages_that_each_end_inside_their_grace_are_flapping(tmp_path, name, down, up, severity):
    inputs = component(
        name,
        ("healthy", 1200),
        *[("unhealthy", down), ("healthy", up)] * (3600 // (down + up)),
        ("healthy", 1200),
    )

    firing = [("ComponentFlapping", {**severity, "component": name})]
    assert_alerts(tmp_path, inputs + exporter(), {1290: [], 2400: firing, 4770: firing, 5460: []})


def test_two_bad_samples_with_unknown_between_do_not_pass_the_grace(tmp_path):
    inputs = component(
        "kube-apiserver", ("unhealthy", 30), ("unknown", 2400), ("unhealthy", 30), ("healthy", 600)
    )

    assert_alerts(
        tmp_path, inputs + exporter(), {at: [] for at in range(0, 3000, STEP)}, 'severity="critical"'
    )


@pytest.mark.parametrize(
    ("state", "alert"), [("unhealthy", ("EtcdStoreDown", PAGE)), ("degraded", ("ComponentDegraded", WARNING))]
)
def test_exporter_that_asks_etcd_itself_outweighs_one_that_does_not(tmp_path, state, alert):
    inputs = exporter(cluster="a") + exporter(cluster="b")
    for cluster in "ab":
        inputs += outage("etcd-main", state, cluster=cluster, instance="1") + outage(
            "etcd-main", "healthy", cluster=cluster, instance="2"
        )
    for cluster, instance in ("a1", "b1", "b2"):
        inputs += gauge(
            "etcd_alarm", 0, 0, component="etcd-main", alarm="NOSPACE", cluster=cluster, instance=instance
        )

    assert_alerts(
        tmp_path, inputs, {END - STEP: [(alert[0], {**alert[1], "cluster": "a", "component": "etcd-main"})]}
    )


@pytest.mark.parametrize(
    ("cause", "state", "alert"),
    [("etcd-main", "unhealthy", "EtcdStoreDown"), ("etcd-main", "degraded", "ComponentDegraded")],
)
def test_only_the_cause_pages(tmp_path, cause, state, alert):
    inputs = outage(cause, state)
    for name, its in (
        ("kube-apiserver", "unhealthy"),
        ("kube-scheduler", "unhealthy"),
        ("tunnel", "unknown"),
        ("gateway", "degraded"),
    ):
        inputs += outage(name, its, cause=cause)

    page = [(alert, {**PAGE, "component": cause})]
    assert_alerts(
        tmp_path, inputs + exporter(), {BEFORE + 180: page, BEFORE + 870: page, END: [], END + 900: []}
    )


def test_serving_certificate_gets_one_alert_at_a_time(tmp_path):
    risk, ends = (
        {"risk": "certificate_expiring", "subject": "serving certificate of x r"},
        (604800 + 1200, 3600),
    )
    inputs = series("risk_info", (1, 3600), **risk) + series("risk_deadline_timestamp_seconds", ends, **risk)
    inputs += series("certificate_expiry_timestamp_seconds", ends, component="x", replica="r")

    assert_alerts(
        tmp_path,
        inputs + exporter(),
        {900: [("Risk", WARNING)], 2400: [("CertificateExpiring", {**WARNING, "component": "x"})]},
    )


def test_cluster_that_was_removed_from_a_fleet_is_not_absent_unless_it_came_back(tmp_path):
    inputs = exporter(mode="fleet")
    for name, started in (("removed", 0), ("returned", 400)):
        inputs += exporter((1, BEFORE), (None, LASTS), cluster=name)
        inputs += series(
            "component_since_timestamp_seconds",
            (started, BEFORE),
            (None, LASTS),
            cluster=name,
            component="kube-apiserver",
        )
        inputs += [
            {
                "series": f'kubevitals_fleet_cluster_removed_timestamp_seconds{{name="{name}"}}',
                "values": "300x3 stale",
            }
        ]

    assert_alerts(tmp_path, inputs, {1500: [("ExporterAbsent", {**PAGE, "cluster": "returned"})]})


def test_rules_work_with_a_namespace_forced_on_every_rule_and_selector(tmp_path):
    document = yaml.safe_load(RULES.read_text())
    for rule in (rule for group in document["groups"] for rule in group["rules"]):
        rule["labels"] = {**rule.get("labels", {}), "namespace": "ns"}
        rule["expr"] = re.sub(
            r"(kubevitals_\w+|ALERTS_FOR_STATE)(\{?)",
            lambda m: m[1] + ('{namespace="ns", ' if m[2] else '{namespace="ns"}'),
            rule["expr"],
        )
    (tmp_path / "forced.json").write_text(json.dumps(document))
    inputs = exporter((1, BEFORE), (None, LASTS), namespace="ns") + outage("etcd-main", namespace="ns")

    expected = {
        570: [],
        900: [("ExporterAbsent", PAGE), ("EtcdStoreDown", {**PAGE, "component": "etcd-main"})],
    }
    assert_alerts(tmp_path, inputs, expected, rules=tmp_path / "forced.json")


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
        *series("node_flapping_toggles", (None, 420), (1, 600), (None, 900), node="new"),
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
