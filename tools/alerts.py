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
CONTROL_PLANE, NO_AGENT = 'kind=~"control-plane|etcd"', 'kind!="node"'
CORE = 'component=~"kube-apiserver|etcd-.*", kind!="custom"'


def state(states: str, selector: str) -> str:
    return f'kubevitals_component_state{{state{"=~" if "|" in states else "="}"{states}", {selector}}}'


def fault(of_state: str, selector: str, cause: str = '=""') -> str:
    """It has no series while all is well, which keeps the rules cheap for a fleet."""
    return f'kubevitals_component_fault_seconds{{state="{of_state}", cause{cause}, {selector}}}'


def block(head: str, body: str, tail: str = "") -> str:
    return f"{head}(\n{indent(body, '  ')}\n){tail}"


def each_component(condition: str) -> str:
    """One result from any number of exporters."""
    return block(f"max by ({BY}) ", condition)


def recent(series: str, test: str = "== 1") -> str:
    """Also through a failed scrape."""
    return f"{series} {test}\nor last_over_time({series}[<scrape_gap_seconds>s]) {test}"


def works(selector: str) -> str:
    return f"{state('healthy|degraded', selector)} == 1"


def unless_seen(bad: str, good: str) -> str:
    """Bad for one exporter, and good for none."""
    return f"{each_component(bad)}\nunless on ({BY}) {good}"


def by_etcd_itself(bad: str, good: str) -> str:
    """The same among the exporters that ask etcd itself, which are those that have etcd_alarm."""
    asks = f"and {SAME_EXPORTER} last_over_time(kubevitals_etcd_alarm[<warning_hold_seconds>s])"
    return unless_seen(f"{block('', bad)} {asks}", block("", f"{good}\n{asks}"))


def held(selector: str, proof: str) -> str:
    """The last that any exporter knew is that it had been down for its whole grace."""
    series = fault("unhealthy", selector)
    known = each_component(f"{series} == 0\nor {series} {proof}")
    return f"last_over_time({known}[<page_hold_seconds>s:<hold_step_seconds>s]) > 0"


def down_now(selector: str) -> str:
    gap = f"last_over_time({fault('unhealthy', selector)}[<scrape_gap_seconds>s]) > 0"
    return block("", f"{state('unhealthy', selector)} == 1\nor {gap}", f" unless {SAME_EXPORTER} {CAUSED}")


def down(selector: str, name: str) -> str:
    return unless_seen(f"{down_now(selector)}\nor {held(selector, f'>= <proof:{name}>')}", works(selector))


def through_gaps(series: str, by: str) -> str:
    return (
        f"max by ({by}) (last_over_time({series}[<warning_hold_seconds>s])) "
        f"== 1\nunless max by ({by}) ({series}) == 0"
    )


def _apiserver_down() -> str:
    # An exporter that restarts while both are down has not seen etcd fail first.
    store = f"{held(ETCD, '>= <proof:EtcdStoreDown>')}\nunless on ({BY}) {works(ETCD)}"
    return f"{down(APISERVER, 'APIServerDown')}\nunless on (cluster) {block('', store)}"


def _lesser_cause() -> str:
    """By itself it is only a warning. But its symptom, which does not page, would be critical."""
    part = fault("unhealthy", 'kind="tunnel", component!="tunnel"')
    lesser = each_component(f"{fault('degraded', NO_AGENT)}\nor {part} > 0")
    outages = fault("unhealthy", CONTROL_PLANE, cause='!=""')
    causes = f'group by (cluster, cause) ({outages}),\n"component", "$1", "cause", "(.*)"'
    return f"{lesser}\nand on (cluster, component) {block('label_replace', causes)}"


def _degraded() -> str:
    def lately(selector: str) -> str:
        return (
            f"last_over_time({fault('degraded', selector)}[<warning_hold_seconds>s])\n"
            f"unless {SAME_EXPORTER} {fault('unhealthy', selector)} > 0\n"
            f"unless {SAME_EXPORTER} last_over_time({CAUSED}[<warning_hold_seconds>s])"
        )

    anyone = unless_seen(lately(NO_AGENT), f"{state('healthy', NO_AGENT)} == 1")
    return f"{anyone}\nor " + by_etcd_itself(lately(ETCD), f"{state('healthy', ETCD)} == 1")


def _tunnel_down() -> str:
    # The exporter that has run the longest knows the age best: a restart sets it back to 0.
    too_old = (
        'and on (cluster) min without (replica) (kubevitals_tunnel_sync_age_seconds{sync="traffic"}) '
        "> <tunnel_traffic_age_seconds>"
    )
    now = f"{state('unhealthy', OWN_TUNNEL)} == 1\nunless {SAME_EXPORTER} {CAUSED}\n{too_old}"
    return unless_seen(f"{now}\nor " + held(OWN_TUNNEL, f"> 0\n{too_old}"), works(OWN_TUNNEL))


def _flapping(*, serious: bool) -> str:
    def seconds_down(selector: str, cause: str = '=""') -> str:
        is_down = f"max by ({BY}) ({fault('unhealthy', selector, cause)} > 0)"
        steps = f"{is_down}[<flapping_window_seconds>s:<hold_step_seconds>s]"
        return f"<hold_step_seconds> * count_over_time({steps})"

    selector = CONTROL_PLANE if serious else NO_AGENT
    flaps = f"2 * resets({fault('unhealthy', selector)}[<flapping_window_seconds>s]) >= <flapping_changes>"
    steady = f"min_over_time({state('healthy', selector)}[<warning_hold_seconds>s]) == 1"
    as_symptom = seconds_down(selector, '!=""')
    return (
        f"{unless_seen(flaps, steady)}\nunless {as_symptom}\n  > {seconds_down(selector)}\n"
        f"{'and' if serious else 'unless'} {seconds_down(CONTROL_PLANE)}\n  > <flapping_window_seconds> / 2"
    )


def _blind() -> str:
    unknown = block("", recent(fault("unknown", NO_AGENT), "> 0"), f" unless {SAME_EXPORTER} {CAUSED}")
    # An exporter that is only starting sees no more than the others.
    sees = f"{state('unknown', NO_AGENT)} == 0\nunless {SAME_EXPORTER} {fault('starting', NO_AGENT)}"
    agents = fault("unknown", 'kind="node"')
    sources = 'label_replace(kubevitals_fleet_source_ok == 0, "component", "$1", "source", "(.*)")'
    others = f"or max by ({BY}) ({agents})\nor group by ({BY}) ({sources})"
    return f"{unless_seen(unknown, block('', sees))}\n{others}"


def _cause() -> str:
    past = "[<recovery_seconds>s]"
    series = f'kubevitals_component_fault_seconds{{state="unhealthy", {CORE}}}'
    return (
        f"max by (cluster, component) (max_over_time({series}{past})) >= <proof:EtcdStoreDown>\n"
        f"unless on (cluster, component) min_over_time({state('healthy', CORE)}{past}) == 1"
    )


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
NO_OUTAGE = f'\nunless on (cluster) kubevitals_component_fault_seconds{{state="unhealthy", {CORE}}} > 0'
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
_OTHERS_DOWN = (
    f"{down(_OTHERS, 'ComponentDown')}\n"
    f"unless on ({BY}) last_over_time({fault('unhealthy', OWN_TUNNEL)}[<page_hold_seconds>s])"
)
ALERTS = (
    Alert(
        "APIServerDown",
        "critical",
        "No apiserver works",
        _explained("Nothing in the cluster can be read or changed. Running pods go on."),
        _apiserver_down(),
    ),
    Alert(
        "EtcdStoreDown",
        "critical",
        "The store {{ $labels.component }} is down",
        _explained(_HOLDS),
        f"{down(ETCD, 'EtcdStoreDown')}\nor {by_etcd_itself(down_now(ETCD), works(ETCD))}",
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
            "max_over_time(kubevitals_node_flapping_toggles[<warning_hold_seconds>s]) >= <node_toggles>",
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
            + '\nunless on (cluster) kubevitals_build_info{mode="serve"}',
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
            )
            + '\nor kubevitals_component_state{cause!=""}',
        ),
    ),
    Alert(
        "Cause",
        "none",
        "{{ $labels.component }} is down, or has only just come back",
        "This alert is for inhibit rules. Send it to nobody.",
        _cause(),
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
