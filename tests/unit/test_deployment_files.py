import json
import subprocess
import sys

import pytest
import yaml

import kubevitals
from lab import ROOT, RULES, LabError, programs
from lab.chart import CHART, helm, render

RELEASE = {"enabled": True, "labels": {"release": "stack"}}
EVERYTHING = {
    "controlPlane": {"enabled": True},
    "agent": {"enabled": True, "repair": True},
    "webConfig": {"secretName": "web", "tls": True},
    "serviceMonitor": RELEASE,
    "prometheusRule": RELEASE,
    "dashboards": RELEASE,
}


def objects(values, *kinds):
    return [
        each for each in yaml.safe_load_all(render(values)) if each and (not kinds or each["kind"] in kinds)
    ]


def rules_of(values, account):
    roles = objects(values, "Role", "ClusterRole")
    return [rule for role in roles if account in role["metadata"]["name"] for rule in role["rules"]]


@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_chart_passes_lint(values):
    assert "0 chart(s) failed" in helm("lint", CHART, "--strict", "--kube-version=1.34.0", values=values)


def test_default_is_two_spread_unprivileged_replicas_with_a_budget():
    deployment, budget = objects({}, "Deployment"), objects({}, "PodDisruptionBudget")
    pod = deployment[0]["spec"]["template"]["spec"]

    assert (deployment[0]["spec"]["replicas"], budget[0]["spec"]["maxUnavailable"]) == (2, 1)
    assert pod["topologySpreadConstraints"][0]["topologyKey"] == "kubernetes.io/hostname"
    assert pod["securityContext"]["runAsNonRoot"]
    assert [each["name"] for each in pod["volumes"]] == ["config"]


def test_no_rule_grants_secrets_a_wildcard_or_the_node_proxy():
    text = json.dumps(rules_of(EVERYTHING, "kubevitals"))

    assert [word for word in ("secrets", "*", "nodes/proxy") if word in text] == []


@pytest.mark.parametrize(("account", "repair"), [("exporter", "on"), ("agent", "off"), ("agent", "dry-run")])
def test_only_an_agent_with_repair_on_can_write(account, repair):
    rules = rules_of({"agent": {"enabled": True, "repair": repair}}, account)

    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}


def test_rights_follow_the_users_components_and_stores():
    components = [{"name": "a", "namespace": "shop", "selector": "a=b"}, {"name": "b", "service": "mesh/b"}]
    values = {
        "config": {"components": components},
        "rbac": {"storeReads": [{"apiGroup": "apps", "resource": "deployments"}]},
    }

    roles = {each["metadata"]["namespace"]: each["rules"] for each in objects(values, "Role")}

    assert [rule["resources"] for name in ("shop", "mesh") for rule in roles[name]] == [
        ["pods"],
        ["endpointslices"],
    ]
    (added,) = (rule for rule in rules_of(values, "exporter") if rule.get("resources") == ["deployments"])
    assert added["resourceNames"] == ["kubevitals-store-probe"]


def test_monitors_rules_and_dashboards_take_labels_and_tls():
    made = objects(EVERYTHING, "ServiceMonitor", "PrometheusRule") + objects(
        {"podMonitor": RELEASE}, "PodMonitor"
    )
    boards = objects(EVERYTHING, "ConfigMap")[-1]

    assert [each["metadata"]["labels"]["release"] for each in (*made, boards)] == ["stack"] * 4
    assert boards["data"] == {path.name: path.read_text() for path in (ROOT / "dashboards").iterdir()}
    assert objects(EVERYTHING, "ServiceMonitor")[0]["spec"]["endpoints"][0]["scheme"] == "https"
    for each in objects(EVERYTHING, "DaemonSet"):
        assert (
            each["spec"]["template"]["spec"]["containers"][0]["livenessProbe"]["httpGet"]["scheme"] == "HTTPS"
        )


def test_charts_rules_are_the_plain_file_with_the_users_numbers(tmp_path):
    changes = {
        "graces": {"ComponentDown": "5m", "Blind": 0},
        "settings": {"certificate_seconds_left": 2592000},
    }
    (made,) = objects(
        {"prometheusRule": {"enabled": True, "runbookBase": "https://wiki/", **changes}}, "PrometheusRule"
    )

    pairs = zip(
        made["spec"]["groups"][0]["rules"],
        yaml.safe_load(RULES.read_text())["groups"][0]["rules"],
        strict=True,
    )

    differing = {
        (*ours["labels"].values(), ours["expr"])
        for ours, plain in pairs
        if ours != {**plain, "expr": str(plain["expr"])}
    }
    assert differing == {
        ("ComponentDown", "300"),
        ("Blind", "0"),
        ("certificate_seconds_left", "2592000"),
        ("https://wiki", "1"),
    }
    (tmp_path / "rules").write_text(json.dumps(made["spec"]))
    subprocess.run([programs.find("promtool"), "check", "rules", tmp_path / "rules"], check=True)


@pytest.mark.parametrize(
    ("values", "kubernetes", "complaint"),
    [
        ({"agnet": {}}, "1.34.0", "agnet"),
        ({"agent": {"repair": "maybe"}}, "1.34.0", "repair"),
        ({"agent": {"enabled": True, "repair": "on"}}, "1.29.0", "needs Kubernetes 1.30"),
        ({"config": {"agent": {"repair": "on"}}}, "1.34.0", "set agent.repair"),
        (
            {"prometheusRule": {"enabled": True, "graces": {"Typo": "1m"}}},
            "1.34.0",
            "no grace or setting named Typo",
        ),
        ({"serviceMonitor": RELEASE, "podMonitor": RELEASE}, "1.34.0", "not both"),
    ],
)
def test_bad_values_are_refused(values, kubernetes, complaint):
    programs.find("helm")
    with pytest.raises(LabError, match=complaint):
        render(values, kubernetes)


def test_chart_and_image_have_the_packages_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == kubevitals.__version__
    assert f"ARG VERSION={kubevitals.__version__}\n" in (ROOT / "Dockerfile").read_text()


def test_workflow_passes_actionlint():
    command = [programs.find("actionlint"), ROOT / ".github" / "workflows" / "ci.yaml"]

    assert subprocess.run(command, capture_output=True, text=True, check=False).stdout == ""


def test_systemd_accepts_the_agents_unit(tmp_path):
    text = (ROOT / "deploy" / "systemd" / "kubevitals-agent.service").read_text()
    (tmp_path / "agent.service").write_text(
        text.replace("/opt/kubevitals/bin/kubevitals", sys.executable).replace("/bin/kill", "/bin/true")
    )

    command = [
        programs.find("systemd-analyze"),
        "verify",
        "--recursive-errors=no",
        tmp_path / "agent.service",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)

    assert (result.returncode, result.stderr) == (0, "")
