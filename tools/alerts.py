"""The one table of alerts, from which the rule file and the chart's rules are made.

`<name>` stands for a setting, `<grace:Name>` for a grace, and `<proof:Name>` for that grace less one step.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from textwrap import indent

import yaml

from tools.alert_settings import GRACES, RUNBOOK_BASE, SETTINGS

BY = "cluster, component, kind"
CAUSED = "kubevitals_component_caused_by_info"
SAME_EXPORTER = "ignoring (kind, state, cause, alarm)"
APISERVER, ETCD = 'component="kube-apiserver"', 'kind="etcd"'
OWN_TUNNEL = 'kind="tunnel", component="tunnel"'
CORE = 'component=~"kube-apiserver|etcd-.*", kind!="custom"'


def state(states: str, selector: str) -> str:
    return f'kubevitals_component_state{{state{"=~" if "|" in states else "="}"{states}", {selector}}}'


def block(head: str, body: str, tail: str = "") -> str:
    return f"{head}(\n{indent(body, '  ')}\n){tail}"


def recent(series: str, test: str = "== 1") -> str:
    """Also through a failed scrape."""
    return f"{series} {test}\nor last_over_time({series}[<scrape_gap_seconds>s]) {test}"


def works(selector: str) -> str:
    return f"{state('healthy|degraded', selector)} == 1"


def unless_seen(bad: str, good: str, *, prefer_direct: bool = False) -> str:
    """Bad for one exporter, and good for none. An exporter that has etcd_alarm asks etcd itself, and wins."""
    if prefer_direct:
        direct = f"{bad}\nand {SAME_EXPORTER} kubevitals_etcd_alarm"
        outvoted = f"{good}\nunless {SAME_EXPORTER} kubevitals_etcd_alarm\nand on ({BY}) {block('', direct)}"
        good = f"{good}\nunless {block('', outvoted)}"
    return f"{block(f'max by ({BY}) ', bad)}\nunless on ({BY}) {block('', good)}"


def as_root(condition: str) -> str:
    return f"{block('', condition)} unless {SAME_EXPORTER} {CAUSED}"


def lasted(selector: str, name: str) -> str:
    series = state("unhealthy", selector)
    return f"{series} == 1\nand {series} offset <proof:{name}>s == 1"


def held(proof: str, selector: str) -> str:
    """It was down for its whole grace, and no exporter has seen it working since."""
    body = f"0 * max by ({BY}) ({works(selector)})\nor " + block(f"max by ({BY}) ", as_root(proof))
    return block("last_over_time(", body, "[<page_hold_seconds>s:<hold_step_seconds>s]) == 1")


def down(selector: str, name: str, *, prefer_direct: bool = False) -> str:
    now = unless_seen(
        as_root(recent(state("unhealthy", selector))), works(selector), prefer_direct=prefer_direct
    )
    return f"{now}\nor {held(lasted(selector, name), selector)}\nunless on ({BY}) {works(selector)}"


def through_gaps(series: str, by: str) -> str:
    return (
        f"max by ({by}) (last_over_time({series}[<warning_hold_seconds>s])) "
        f"== 1\nunless max by ({by}) ({series}) == 0"
    )


def _causes_an_outage() -> str:
    outage = state("unhealthy", 'kind=~"control-plane|etcd"')
    causes = block("group by (cluster, cause) ", f"{CAUSED}\nand {SAME_EXPORTER} {outage} == 1")
    return f'label_replace({causes}, "component", "$1", "cause", "(.*)")'


def _lesser_cause() -> str:
    """By itself it is only a warning. But its symptom, which does not page, would be critical."""
    degraded, part = (
        state("degraded", 'kind!="node"'),
        state("unhealthy", 'kind="tunnel", component!="tunnel"'),
    )
    lesser = block(f"max by ({BY}) ", f"{degraded} == 1\nor {part} == 1")
    return f"{lesser}\nand on (cluster, component) {_causes_an_outage()}"


def _degraded() -> str:
    selector, hold = 'kind!="node"', "[<warning_hold_seconds>s]"
    bad = (
        f"(max_over_time({state('degraded', selector)}{hold}) == 1\nunless ignoring (state) "
        f"{state('healthy|unhealthy', selector)} == 1\nunless {SAME_EXPORTER} last_over_time({CAUSED}{hold}))"
    )
    return unless_seen(bad, f"{state('healthy', selector)} == 1", prefer_direct=True)


def _tunnel_down() -> str:
    # The exporter that has run the longest knows the age best: a restart sets it back to 0.
    age = (
        'min without (replica) (kubevitals_tunnel_sync_age_seconds{sync="traffic"}) '
        "> <tunnel_traffic_age_seconds>"
    )
    proof = f"{state('unhealthy', OWN_TUNNEL)} == 1\nand on (cluster) {age}"
    now = block(f"max by ({BY}) ", as_root(proof))
    return block("", f"{now}\nor {held(proof, OWN_TUNNEL)}", f" unless on ({BY}) {works(OWN_TUNNEL)}")


def _flapping(*, serious: bool) -> str:
    window, series = "[<flapping_window_seconds>s]", state("unhealthy", 'kind!="node"')
    symptom = (
        f"2 * sum without (cause) (count_over_time({CAUSED}{window}))\n "
        f" > sum without (kind, state) (sum_over_time({series}{window}))"
    )
    flaps = f"changes({series}{window}) >= <flapping_changes>\nunless {SAME_EXPORTER} {symptom}"
    steady = f"""min_over_time({state("healthy", 'kind!="node"')}[<warning_hold_seconds>s]) == 1"""
    mostly_down = f"""avg_over_time({state("unhealthy", 'kind=~"control-plane|etcd"')}{window}) > 0.5"""
    return (
        f"{block('', unless_seen(flaps, steady))}\n{'and' if serious else 'unless'} on ({BY}) {mostly_down}"
    )


def _blind() -> str:
    selector = 'kind!="node"'
    unknown = unless_seen(
        as_root(recent(state("unknown", selector))), f"{state('healthy|degraded|unhealthy', selector)} == 1"
    )
    agents = state("unknown", 'kind="node"')
    sources = 'label_replace(kubevitals_fleet_source_ok == 0, "component", "$1", "source", "(.*)")'
    return f"{unknown}\nor max by ({BY}) ({agents} == 1)\nor group by ({BY}) ({sources})"


def _exporter_absent() -> str:
    serving, past = 'kubevitals_build_info{mode="serve"}', "[<forget_cluster_seconds>s]"
    removed = f"last_over_time(kubevitals_fleet_cluster_removed_timestamp_seconds{past})"
    started = (
        "max by (cluster) "
        f"(last_over_time(kubevitals_component_since_timestamp_seconds{{{APISERVER}}}{past}))"
    )
    ever = (
        f"group by (cluster) (last_over_time({serving}{past}))\nor on () "
        f'(vector(1) unless on () kubevitals_build_info{{mode="fleet"}})'
    )
    on_purpose = f'max by (cluster) (label_replace({removed}, "cluster", "$1", "name", "(.*)"))\n>= {started}'
    return f"{block('', ever)}\nunless on (cluster) {serving}\nunless on (cluster) {block('', on_purpose)}"


def _risk() -> str:
    serving = (
        'kubevitals_risk_deadline_timestamp_seconds{subject=~"serving '
        'certificate .*|kubeadm (apiserver|etcd-server)( on .*)?"}'
    )
    said = (
        f"{serving} - time() < <certificate_seconds_left>\nand on "
        f"(cluster) {EXPIRY} - time() < <certificate_seconds_left>"
    )
    return (
        f"{block('max by (cluster, risk, subject) ', recent('kubevitals_risk_info'))}\nunless "
        f"on (cluster, risk, subject) {block('', said)}"
    )


EXPIRY = "kubevitals_certificate_expiry_timestamp_seconds"
NO_OUTAGE = f"\nunless on (cluster) {state('unhealthy', CORE)} == 1"
IN_CLUSTER = "{{ with $labels.cluster }} in {{ . }}{{ end }}"
# What changes during an outage is read into the text. As a label, each change would page again.
_OF = '{{ $of := printf "cluster=%q, component=%q" $labels.cluster $labels.component }}'
_WHY = (
    '{{ range printf "topk(1, count by (reason) (kubevitals_component_reason_info{%s}))" '
    "$of | query }} Reason: {{ .Labels.reason }}.{{ end }}"
    '{{ with printf "topk(10, group by (replica) (kubevitals_replica_state{%s, '
    "state=~'unhealthy|degraded'} == 1))\" $of | query }}"
    ' Replicas:{{ range sortByLabel "replica" . }} {{ .Labels.replica }}{{ end }}.{{ end }}'
    '{{ with printf "group by (component) (kubevitals_component_caused_by_info{cluster=%q, '
    'cause=%q})" $labels.cluster $labels.component | query }}'
    ' Symptoms:{{ range sortByLabel "component" . }} {{ .Labels.component }}{{ end }}.{{ end }}'
    '{{ range printf "topk(1, count by (advice) (kubevitals_component_advice_info{%s}))" '
    "$of | query }} Next step: {{ .Labels.advice }}{{ end }}"
)
_HOLDS = (
    'It holds{{ range $n, $each := printf "group by (resource) '
    '(last_over_time(kubevitals_etcd_resource_info{%s}[1h]))" $of | query | sortByLabel "resource" }}'
    "{{ if $n }},{{ end }} {{ $each.Labels.resource }}{{ else }}"
    '{{ if eq $labels.component "etcd-main" }} every resource that has no store of its own'
    '{{ else if eq $labels.component "etcd-events" }} events{{ '
    "else }} the resources of that override{{ end }}{{ end }}."
    '{{ if printf "kubevitals_etcd_failure_masked{%s} == 1" $of | '
    "query }} An apiserver masks this: it still reports ready.{{ end }}"
)


@dataclass(frozen=True)
class Alert:
    name: str
    severity: str
    summary: str  # the cluster is added
    description: str
    expression: str
    grace: str = ""  # the name of another alert, whose grace this one takes


def _explained(text: str) -> str:
    return f"{_OF}{text}{_WHY}"


_OTHERS = 'kind=~"custom|tunnel"'
_OTHERS_DOWN = block(
    "",
    down(_OTHERS, "ComponentDown"),
    f"\nunless on ({BY}) last_over_time({state('unhealthy', OWN_TUNNEL)}[<page_hold_seconds>s])",
)
ALERTS = (
    Alert(
        "APIServerDown",
        "critical",
        "No apiserver works",
        _explained("Nothing in the cluster can be read or changed. Running pods go on."),
        # An exporter that restarts while both are down has not seen etcd fail first.
        block(
            "",
            down(APISERVER, "APIServerDown"),
            f"\nunless on (cluster) {held(lasted(ETCD, 'EtcdStoreDown'), ETCD)}",
        ),
    ),
    Alert(
        "EtcdStoreDown",
        "critical",
        "The store {{ $labels.component }} is down",
        _explained(_HOLDS),
        down(ETCD, "EtcdStoreDown", prefer_direct=True),
    ),
    Alert(
        "ComponentDown",
        "critical",
        "{{ $labels.component }} is down",
        _explained("It does not do its work."),
        down('kind="control-plane", component!="kube-apiserver"', "ComponentDown"),
    ),
    Alert(
        "ComponentDown",
        "warning",
        "{{ $labels.component }} is down",
        _explained("It has no working replica."),
        _OTHERS_DOWN,
    ),
    Alert(
        "ComponentDegraded",
        "warning",
        "{{ $labels.component }} is degraded",
        _explained("It works only in part."),
        _degraded(),
    ),
    Alert(
        "ComponentDegraded",
        "critical",
        "{{ $labels.component }} causes an outage",
        _explained("Its fault stops another part of the control plane."),
        _lesser_cause(),
        grace="ComponentDown",
    ),
    *(
        Alert(
            "ComponentFlapping",
            severity,
            "{{ $labels.component }} keeps going down",
            _explained(text),
            _flapping(serious=severity == "critical"),
        )
        for severity, text in (
            ("critical", "It is down most of the time."),
            ("warning", "Each outage is short."),
        )
    ),
    Alert(
        "TunnelDown",
        "critical",
        "The apiservers cannot reach any kubelet",
        _explained("Logs, exec, attach and port-forward fail."),
        _tunnel_down(),
    ),
    Alert(
        "TunnelSyncStale",
        "warning",
        "The SSH tunneler has stopped refreshing its nodes or its key",
        "Open tunnels go on working, but new nodes may get none. Search the apiserver's log for `ssh`.",
        block(
            "group by (cluster) ",
            'kubevitals_tunnel_sync_age_seconds{sync="nodes"} > <ssh_node_sync_age_seconds>\n'
            'or kubevitals_tunnel_sync_age_seconds{sync="ssh_key"} > <ssh_key_sync_age_seconds>',
        ),
    ),
    Alert(
        "EtcdAlarm",
        "warning",
        "{{ $labels.component }} has raised {{ $labels.alarm }}",
        "It accepts no writes. Remove the cause, then run `etcdctl alarm disarm`.",
        through_gaps("kubevitals_etcd_alarm", "cluster, component, alarm"),
    ),
    Alert(
        "LeaderChurn",
        "warning",
        "The leader of {{ $labels.component }} keeps changing",
        "Each change pauses its work. Look for crashes, and for a slow etcd disk.",
        block(
            "group by (cluster, component) ",
            "round(increase(kubevitals_leader_changes_total[1h])) >= <leader_changes_per_hour>",
            NO_OUTAGE,
        ),
    ),
    Alert(
        "CertificateExpiring",
        "warning",
        "The certificate of {{ $labels.component }} on {{ $labels.replica }} expires soon",
        "Clients will then refuse it. Renew it. With kubeadm: `kubeadm certs renew all`.",
        block(
            "min by (cluster, component, replica) ", recent(EXPIRY, "- time() < <certificate_seconds_left>")
        ),
    ),
    Alert(
        "Risk",
        "warning",
        "{{ $labels.subject }} is at risk ({{ $labels.risk }})",
        "It works today, and is going to break. `kubevitals check` shows the deadline and the next step.",
        _risk(),
    ),
    Alert(
        "NodeFlapping",
        "warning",
        "The node {{ $labels.node }} keeps returning to Ready",
        "Its pods leave their Services each time, and may be evicted. Read its kubelet's log.",
        block(
            "group by (cluster, node) ",
            "max_over_time(kubevitals_node_ready_recent_toggles[<warning_hold_seconds>s]) >= <node_toggles>",
            NO_OUTAGE,
        ),
    ),
    Alert(
        "KubeletUnhealthy",
        "warning",
        "The kubelet on {{ $labels.node }} fails its health check",
        "The node's pods are not started, stopped or probed. Run `journalctl -u kubelet` on it.",
        block(
            "group by (cluster, node) (label_replace",
            recent('kubevitals_replica_state{component="kubelet", state="unhealthy"}')
            + ',\n"node", "$1", "replica", "(.*)"',
            ")",
        ),
    ),
    Alert(
        "NodeInternalIPMissing",
        "warning",
        "The node {{ $labels.node }} has no InternalIP",
        "Logs, exec and pod networking may fail for it. Check its kubelet and the cloud provider.",
        block(
            "group by (cluster, node) ",
            recent("kubevitals_node_internal_ip_missing")
            + "\nunless on (cluster, node) kubevitals_node_ready",
        ),
    ),
    Alert(
        "RepairFailing",
        "warning",
        "The agent cannot repair the node {{ $labels.node }}",
        "A repair failed, a budget is spent, or the ledger is broken. Read the agent's log.",
        block(
            "group by (cluster, node) ",
            'increase(kubevitals_repairs_total{outcome="failed"}[15m]) > 0\n'
            f"or {recent('kubevitals_repair_budget_remaining', '== 0')}\nor "
            f"{recent('kubevitals_repair_ledger_ok', '== 0')}",
        ),
    ),
    Alert(
        "Blind",
        "warning",
        "kubevitals cannot see {{ $labels.component }}",
        _explained("An outage of it would page nobody."),
        _blind(),
    ),
    Alert(
        "ExporterAbsent",
        "critical",
        "No kubevitals exporter reports",
        "No other kubevitals alert can fire. Check the exporter's pods, and the cluster that they run in.",
        _exporter_absent(),
    ),
    Alert(
        "LabelConflict",
        "warning",
        "A label of the scrape target hides a label of kubevitals",
        "Outages can be missed. Set `honor_labels: true` on this job, or drop the target's label.",
        block(
            "group by (cluster, job) ",
            "\nor ".join(
                f'kubevitals_component_state{{exported_{label}!=""}}'
                for label in ("component", "kind", "state")
            ),
        ),
    ),
    Alert(
        "Cause",
        "none",
        "{{ $labels.component }} is down, or has only just come back",
        "This alert is for inhibit rules. Send it to nobody.",
        block(
            "max by (cluster, component) (max_over_time(",
            unless_seen(lasted(CORE, "EtcdStoreDown"), works(CORE)),
            "[<recovery_seconds>s:<hold_step_seconds>s]))",
        ),
    ),
)


def _rule(alert: Alert) -> dict[str, object]:
    grace = alert.grace or alert.name
    return {
        "alert": f"KubeVitals{alert.name}",
        "expr": alert.expression + "\n",
        **({"for": f"<grace:{grace}>s"} if grace in GRACES else {}),
        "labels": {"severity": alert.severity},
        "annotations": {
            "summary": f"{alert.summary}{IN_CLUSTER}.",
            "description": alert.description,
            "runbook_url": f"<runbooks>/KubeVitals{alert.name}.md",
        },
    }


def _records() -> list[Mapping[str, object]]:
    """For dashboards and for people. No alert reads them."""
    pending = (
        'label_replace(ALERTS_FOR_STATE{alertname=~"KubeVitals.+"}, '
        '"trouble", "$1", "alertname", "KubeVitals(.+)")'
    )
    return [
        *(
            {
                "record": "kubevitals:grace_seconds",
                "labels": {"trouble": name},
                "expr": f"vector(<grace:{name}>)",
            }
            for name in GRACES
        ),
        *(
            {"record": "kubevitals:setting", "labels": {"name": name}, "expr": f"vector(<{name}>)"}
            for name in SETTINGS
        ),
        {"record": "kubevitals:runbooks", "labels": {"base": "<runbooks>"}, "expr": "vector(1)"},
        {"record": "kubevitals:trouble_since", "expr": f"min without (alertname, severity) ({pending})"},
    ]


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def template() -> str:
    """With its placeholders, for the chart to fill."""
    groups = [
        {"name": "kubevitals", "rules": [_rule(alert) for alert in ALERTS]},
        {"name": "kubevitals-info", "rules": _records()},
    ]
    return yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=110)


def rules(changes: Mapping[str, int] | None = None) -> str:
    """The plain file. `changes` gives other graces and settings by name."""
    numbers = {name: value for name, (value, _) in (GRACES | SETTINGS).items()} | dict(changes or {})
    values: dict[str, object] = {"runbooks": RUNBOOK_BASE, **numbers}
    for name in GRACES:
        values |= {
            f"grace:{name}": numbers[name],
            f"proof:{name}": max(numbers[name] - numbers["hold_step_seconds"], 1),
        }
    header = (
        "# Prometheus rules for kubevitals, made by `make generate`. docs/alerts.md says how to tune them.\n"
    )
    return header + re.sub(r"<([a-z][\w:]+)>", lambda match: str(values[match[1]]), template())
