"""Writes and runs `promtool test rules` files. Time is in steps of 30 s."""

import json
import subprocess

from kubevitals.core.states import State
from lab import RULES, programs

STEP = 30
KINDS = {
    "kube": "control-plane",
    "etcd": "etcd",
    "tunnel": "tunnel",
    "konnectivity": "tunnel",
    "kubelet": "node",
}


def series(name, *spells, **labels):
    """A spell is a value, or a function of the time, and its seconds. None is a failed scrape."""
    values = []
    for value, seconds in spells:
        for step in range(seconds // STEP):
            values.append("stale" if value is None else str(value(step * STEP) if callable(value) else value))
    inside = ",".join(f'{key}="{text}"' for key, text in {"instance": "a", **labels}.items())
    return [{"series": f"kubevitals_{name}{{{inside}}}", "values": " ".join(values)}]


def component(name, *spells, **labels):
    labels |= {"component": name, "kind": labels.get("kind") or KINDS.get(name.partition("-")[0], "custom")}
    return [
        each
        for state in State
        for each in series(
            "component_state",
            *((now and int(now == state), seconds) for now, seconds in spells),
            state=state,
            **labels,
        )
    ]


def exporter(*spells, mode="serve", **labels):
    return series("build_info", *(spells or [(1, 3 * 3600)]), mode=mode, **labels)


def symptom(name, cause, *spells, **labels):
    return series("component_caused_by_info", *spells, component=name, cause=cause, **labels)


def assert_alerts(folder, inputs, expected, selector="", alert_rule_tests=(), rules=RULES):
    """`expected` gives, for each time, every alert that fires then, as a name and some of its labels."""
    query = (
        "count by (alertname, severity, cluster, component, node) "
        f'(ALERTS{{alertstate="firing", severity!="none", {selector}}})'
    )
    checks = []
    for seconds, alerts in expected.items():
        samples = []
        for name, labels in alerts:
            inside = ",".join(
                f'{key}="{text}"' for key, text in {"alertname": f"KubeVitals{name}", **labels}.items()
            )
            samples.append({"labels": f"{{{inside}}}", "value": 1})
        checks.append({"expr": query, "eval_time": f"{seconds}s", "exp_samples": samples})
    test = {
        "interval": f"{STEP}s",
        "input_series": inputs,
        "promql_expr_test": checks,
        "alert_rule_test": list(alert_rule_tests),
    }
    path = folder / "rules-test.json"
    path.write_text(
        json.dumps({"rule_files": [str(rules)], "evaluation_interval": f"{STEP}s", "tests": [test]})
    )
    for bundle in (None, "newest"):  # Prometheus 2 and 3
        command = [programs.find("promtool", bundle), "test", "rules", path]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == 0, f"{command[0]}: {result.stdout}{result.stderr}"
