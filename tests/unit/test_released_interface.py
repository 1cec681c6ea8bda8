"""Everything that release 0.1.0 offered is still there. Its routes are tested in test_routes.py."""

import json

import yaml

from kubevitals.cli.main import cli
from kubevitals.outputs.status import status_document
from lab import RELEASED, RULES
from lab.chart import helm, render
from tests.support.simulation import kubeadm_world
from tools.reference import ALL_METRICS, ALL_REASONS, sections

OFFERED = json.loads((RELEASED / "interface.json").read_text())


def test_commands_flags_and_keys():
    for command, flags in OFFERED["flags"].items():
        assert set(flags) <= {flag for option in cli.commands[command].params for flag in option.opts}
    assert "check" in cli.commands["config"].commands
    assert [key for key in OFFERED["keys"] if f"| `{key}` |" not in sections()["keys"]] == []


def test_metrics_and_reasons():
    assert (
        OFFERED["metrics"].items()
        <= {each.name: " ".join((each.type, *each.labels)) for each in ALL_METRICS}.items()
    )
    assert set(OFFERED["reasons"]) <= set(ALL_REASONS)


def test_json_fields():
    document = status_document(kubeadm_world().run(3))
    fields = {each["name"]: set(each) for each in document["components"]}

    assert {"state", "time", "notes", "changes", "nodes", "components"} <= set(document)
    assert {"message", "total", "ready", "troubled_count", "troubled"} <= set(document["nodes"])
    assert {"name", "kind", "state", "reason", "message", "replicas", "leader"} <= fields["kube-scheduler"]
    assert {"resources", "evidence", "failure_tolerance", "alarms", "masked"} <= fields["etcd-main"]
    assert {"type", "ready_nodes", "proven_nodes", "cut_off_nodes"} <= fields["tunnel"]
    assert {"name", "state", "reason", "evidence", "message"} <= set(document["components"][0]["replicas"][0])


def rules_in(path):
    return [rule for group in yaml.safe_load(path.read_text())["groups"] for rule in group["rules"]]


def test_alerts_and_the_recorded_series_that_the_manual_named():
    named = (
        "kubevitals:grace_seconds",
        "kubevitals:setting",
        "kubevitals:runbooks",
        "kubevitals:trouble_since",
    )

    def offered(path):
        rules = (rule for rule in rules_in(path) if "alert" in rule or rule["record"] in named)
        return {(rule.get("alert") or rule["record"], *rule.get("labels", {}).values()) for rule in rules}

    assert offered(RELEASED / "chart" / "files" / "kubevitals.rules.yaml") <= offered(RULES)


def test_chart_takes_every_value_and_keeps_its_objects_names():
    values = yaml.safe_load((RELEASED / "chart" / "values.yaml").read_text())
    for name in ("controlPlane", "agent", "serviceMonitor", "prometheusRule", "dashboards"):
        values[name]["enabled"] = True

    def names(text):
        return {
            (each["kind"], each["metadata"]["name"], each["metadata"].get("namespace"))
            for each in yaml.safe_load_all(text)
            if each
        }

    assert names(
        helm("template", "kubevitals", RELEASED / "chart", "--kube-version=1.34.0", values=values)
    ) <= names(render(values))
