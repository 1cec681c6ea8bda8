# Prometheus rules for kubevitals. They work as they are; to tune them, change the numbers in part 1.
# Keep them in one group: each part reads what the part before it has just recorded.
groups:
  - name: kubevitals
    rules:
      # ---- 1. Settings. Times are in seconds. ------------------------------------------------------

      # A lone apiserver takes up to a minute to restart, as it does in an upgrade.
      - {record: "kubevitals:grace_seconds", labels: {trouble: APIServerDown}, expr: 120}
      # A restart and a leader election take under a minute, and running pods go on meanwhile.
      - {record: "kubevitals:grace_seconds", labels: {trouble: ComponentDown}, expr: 180}
      # Long enough to drain, upgrade and reboot one host.
      - {record: "kubevitals:grace_seconds", labels: {trouble: ComponentDegraded}, expr: 900}
      # An election takes seconds. Keep this the shortest, so that the cause pages before its symptoms.
      - {record: "kubevitals:grace_seconds", labels: {trouble: EtcdStoreDown}, expr: 60}
      # An alarm never clears by itself.
      - {record: "kubevitals:grace_seconds", labels: {trouble: EtcdAlarm}, expr: 0}
      # Time for a rotation that is under way to finish.
      - {record: "kubevitals:grace_seconds", labels: {trouble: CertificateExpiring}, expr: 900}
      # Time for the agent, or systemd, to restart the kubelet first.
      - {record: "kubevitals:grace_seconds", labels: {trouble: KubeletUnhealthy}, expr: 120}
      # Time for the kubelet or the cloud provider to write the address again.
      - {record: "kubevitals:grace_seconds", labels: {trouble: NodeInternalIPMissing}, expr: 120}
      # Nothing is known to be broken, and rights or routes are often mid-change.
      - {record: "kubevitals:grace_seconds", labels: {trouble: Blind}, expr: 900}
      # Time for an exporter's pod to be started elsewhere.
      - {record: "kubevitals:grace_seconds", labels: {trouble: ExporterAbsent}, expr: 300}

      # Time for a tunnel's agents to be rolled and to connect again.
      - {record: "kubevitals:setting", labels: {name: tunnel_traffic_age_seconds}, expr: 300}
      # Forty missed 15 s syncs. The apiserver reveals no age below this, so it can only be raised.
      - {record: "kubevitals:setting", labels: {name: ssh_node_sync_age_seconds}, expr: 600}
      # Three 5 min periods, so that one missed key sync is no alert.
      - {record: "kubevitals:setting", labels: {name: ssh_key_sync_age_seconds}, expr: 900}
      # Within the exporter's nodes.toggle_window (10 min). A reboot or an upgrade makes one or two.
      - {record: "kubevitals:setting", labels: {name: node_toggles}, expr: 5}
      # A rolling upgrade of five hosts can move the leader five times.
      - {record: "kubevitals:setting", labels: {name: leader_changes_per_hour}, expr: 6}
      # A week: time to plan a renewal, yet below where automatic rotation acts.
      - {record: "kubevitals:setting", labels: {name: certificate_seconds_left}, expr: 604800}
      # How long a page stays open with no word either way. Past this, Blind or ExporterAbsent speaks.
      - {record: "kubevitals:setting", labels: {name: page_hold_seconds}, expr: 3600}
      # The same for a warning: a whole toggle window, so that NodeFlapping does not itself flap.
      - {record: "kubevitals:setting", labels: {name: warning_hold_seconds}, expr: 600}
      # How long symptoms stay muted after their cause has ended: leaders must be elected again.
      - {record: "kubevitals:setting", labels: {name: recovery_seconds}, expr: 180}
      # A day: how long a cluster that has stopped reporting is missed.
      - {record: "kubevitals:setting", labels: {name: forget_cluster_seconds}, expr: 86400}

      # Where you keep docs/runbooks, such as the URL of that folder in your copy of the repository.
      - {record: "kubevitals:runbooks", labels: {base: "docs/runbooks"}, expr: 1}

      # ---- 2. Troubles: 1 if it is so, 0 if an exporter sees that it is not, absent if none can tell.

      - record: kubevitals:component_state
        expr: max by (cluster, component, kind, state) (kubevitals_component_state{kind!="node"} == 1)
      # Down only if no exporter sees it working.
      - record: kubevitals:component_down
        expr: |
          max without (state) (kubevitals:component_state{state=~"healthy|degraded"}) * 0
          or max without (state) (kubevitals:component_state{state="unhealthy"})
      - record: kubevitals:exporter_seen
        expr: |
          max by (cluster) (kubevitals_build_info{mode="serve"}) * time()
          or last_over_time(kubevitals:exporter_seen[1h])
            > time() - scalar(kubevitals:setting{name="forget_cluster_seconds"})

      - record: kubevitals:trouble
        labels: {trouble: APIServerDown}
        expr: kubevitals:component_down{component="kube-apiserver"}
      - record: kubevitals:trouble
        labels: {trouble: EtcdStoreDown}
        expr: kubevitals:component_down{kind="etcd"}
      - record: kubevitals:trouble
        labels: {trouble: ComponentDown}
        expr: kubevitals:component_down{kind!="etcd", component!~"kube-apiserver|tunnel"}
      - record: kubevitals:trouble
        labels: {trouble: ComponentDegraded}
        expr: |
          max without (state) (kubevitals:component_state{state="healthy"}) * 0
          or max without (state) (kubevitals:component_state{state="degraded"})
      - record: kubevitals:trouble
        labels: {trouble: Blind}
        expr: |
          max without (state) (kubevitals:component_state{state=~"healthy|degraded|unhealthy"}) * 0
          or max without (state) (kubevitals:component_state{state="unknown"})
          or max by (cluster, component, kind) (kubevitals_component_state{kind="node", state="unknown"})
      - record: kubevitals:trouble
        labels: {trouble: TunnelDown}
        # The longest-lived exporter knows the age best: a restart sets it back to 0.
        expr: |
          kubevitals:component_down{component="tunnel"} == 0
          or kubevitals:component_down{component="tunnel"} and on (cluster) (
            min without (replica) (kubevitals_tunnel_sync_age_seconds{sync="traffic"})
              > scalar(kubevitals:setting{name="tunnel_traffic_age_seconds"})
          )
      - record: kubevitals:trouble
        labels: {trouble: TunnelSyncStale}
        expr: |
          group by (cluster) (
            kubevitals_tunnel_sync_age_seconds{sync="nodes"}
              > scalar(kubevitals:setting{name="ssh_node_sync_age_seconds"})
            or kubevitals_tunnel_sync_age_seconds{sync="ssh_key"}
              > scalar(kubevitals:setting{name="ssh_key_sync_age_seconds"})
          )
          or max by (cluster) (kubevitals:component_state{component="tunnel", state="healthy"}) * 0
      - record: kubevitals:trouble
        labels: {trouble: EtcdAlarm}
        expr: max by (cluster, component, alarm) (kubevitals_etcd_alarm)
      - record: kubevitals:trouble
        labels: {trouble: LeaderChurn}
        # Only ever 1, and so held for a while, because the count hovers about its threshold.
        expr: |
          group by (cluster, component) (
            round(increase(kubevitals_leader_changes_total[1h]))
              >= scalar(kubevitals:setting{name="leader_changes_per_hour"})
          )
      - record: kubevitals:trouble
        labels: {trouble: CertificateExpiring}
        expr: |
          min by (cluster, component, replica) (kubevitals_certificate_expiry_timestamp_seconds) - time()
            < bool scalar(kubevitals:setting{name="certificate_seconds_left"})
      - record: kubevitals:trouble
        labels: {trouble: NodeFlapping}
        expr: |
          group by (cluster, node) (
            kubevitals_node_ready_recent_toggles >= scalar(kubevitals:setting{name="node_toggles"})
          )
      # The next three record a 0 only for a node in trouble, so that 5,000 sound nodes cost nothing.
      - record: kubevitals:trouble
        labels: {trouble: NodeInternalIPMissing}
        expr: |
          group by (cluster, node) (kubevitals_node_internal_ip_missing == 1)
          or max by (cluster, node) (
            kubevitals_node_ready and on (cluster, node) kubevitals:trouble_since{trouble="NodeInternalIPMissing"}
          ) * 0
      - record: kubevitals:trouble
        labels: {trouble: KubeletUnhealthy}
        expr: |
          group by (cluster, node) (label_replace(
            kubevitals_replica_state{component="kubelet", state="unhealthy"} == 1, "node", "$1", "replica", "(.*)"
          ))
          or max by (cluster, node) (
            kubevitals_kubelet_consecutive_failures == 0
              and on (cluster, node) kubevitals:trouble_since{trouble="KubeletUnhealthy"}
          )
      - record: kubevitals:trouble
        labels: {trouble: RepairFailing}
        expr: |
          group by (cluster, node) (
            increase(kubevitals_repairs_total{outcome="failed"}[15m]) > 0
            or kubevitals_repair_budget_remaining == 0
            or kubevitals_repair_ledger_ok == 0
          )
          or max by (cluster, node) (
            kubevitals_repair_ledger_ok and on (cluster, node) kubevitals:trouble_since{trouble="RepairFailing"}
          ) * 0
      - record: kubevitals:trouble
        labels: {trouble: ExporterAbsent}
        expr: (kubevitals:exporter_seen < bool time()) or absent(kubevitals:exporter_seen) or vector(0)

      # ---- 3. Grace and hold. Prometheus's own `for` would start again at each failed scrape. ------

      # When each trouble was last seen. It ends at a 0, or when it has gone unseen for the hold.
      - record: kubevitals:trouble_seen
        expr: |
          (
            (kubevitals:trouble == 1) * time()
            or kubevitals:trouble_seen{trouble=~"APIServerDown|ComponentDown|EtcdStoreDown|TunnelDown"}
              > time() - scalar(kubevitals:setting{name="page_hold_seconds"})
            or kubevitals:trouble_seen{trouble!~"APIServerDown|ComponentDown|EtcdStoreDown|TunnelDown"}
              > time() - scalar(kubevitals:setting{name="warning_hold_seconds"})
          ) unless kubevitals:trouble == 0
      - record: kubevitals:trouble_since
        expr: (kubevitals:trouble_since and kubevitals:trouble_seen) or kubevitals:trouble_seen
      # A trouble opens only while it is seen, and after its grace if it has one. It stays open until it ends.
      - record: kubevitals:open
        expr: |
          (kubevitals:trouble == 1) unless (
            time() - kubevitals:trouble_since < on (trouble) group_left () kubevitals:grace_seconds
          )
          or (kubevitals:open and kubevitals:trouble_seen)
      - record: kubevitals:cause_seen
        expr: |
          max by (cluster, component) (kubevitals:open{trouble=~"EtcdStoreDown|APIServerDown"}) * time()
          or kubevitals:cause_seen > time() - scalar(kubevitals:setting{name="recovery_seconds"})

      # ---- 4. Alerts. ------------------------------------------------------------------------------

      - alert: KubeVitalsAPIServerDown
        expr: max without (trouble) (kubevitals:open{trouble="APIServerDown"})
        labels: {severity: critical}
        annotations:
          summary: "No apiserver works."
          description: "Nothing in the cluster can be read or changed. Running pods go on."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsAPIServerDown.md'
      - alert: KubeVitalsComponentDown
        expr: max without (trouble) (kubevitals:open{trouble="ComponentDown", kind="control-plane"})
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.component }} is down."
          description: "It has no working replica, or no leader."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsComponentDown.md'
      - alert: KubeVitalsComponentDown
        expr: max without (trouble) (kubevitals:open{trouble="ComponentDown", kind!="control-plane"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} is down."
          description: "It has no working replica."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsComponentDown.md'
      - alert: KubeVitalsComponentDegraded
        expr: max without (trouble) (kubevitals:open{trouble="ComponentDegraded"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} has less margin than it should."
          description: "It works, but a replica, a member or a path has stayed down."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsComponentDegraded.md'
      - alert: KubeVitalsEtcdStoreDown
        expr: max without (trouble) (kubevitals:open{trouble="EtcdStoreDown"})
        labels: {severity: critical}
        annotations:
          summary: "The store {{ $labels.component }} is down. Do not restart the apiservers."
          description: >-
            {{ $store := printf "{cluster=%q, component=%q}" $labels.cluster $labels.component -}}
            It holds
            {{- range $n, $each := printf "group by (resource) (last_over_time(kubevitals_etcd_resource_info%s[1h]))" $store | query | sortByLabel "resource" }}
            {{- if $n }},{{ end }} {{ $each.Labels.resource }}
            {{- else }}
            {{- if eq $labels.component "etcd-main" }} every resource that has no store of its own
            {{- else if eq $labels.component "etcd-events" }} events
            {{- else }} the resources of that override
            {{- end }}{{ end }}.
            {{- if printf "kubevitals_etcd_failure_masked%s == 1" $store | query }} An apiserver masks this: it still reports ready.{{ end }}
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsEtcdStoreDown.md'
      - alert: KubeVitalsEtcdAlarm
        expr: max without (trouble) (kubevitals:open{trouble="EtcdAlarm"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.component }} has raised {{ $labels.alarm }}."
          description: "The store takes no writes until the cause is gone and the alarm is disarmed."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsEtcdAlarm.md'
      - alert: KubeVitalsLeaderChurn
        expr: max without (trouble) (kubevitals:open{trouble="LeaderChurn"})
        labels: {severity: warning}
        annotations:
          summary: "The leader of {{ $labels.component }} keeps changing."
          description: "Each change pauses its work. The usual causes are a slow etcd disk and crashes."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsLeaderChurn.md'
      - alert: KubeVitalsCertificateExpiring
        expr: max without (trouble) (kubevitals:open{trouble="CertificateExpiring"})
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.component }} on {{ $labels.replica }} expires soon."
          description: "Clients that verify it will refuse it from then on."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsCertificateExpiring.md'
      - alert: KubeVitalsTunnelDown
        expr: max without (trouble) (kubevitals:open{trouble="TunnelDown"})
        labels: {severity: critical}
        annotations:
          summary: "No request from the apiservers reaches a node."
          description: "Logs, exec, attach and port-forward fail, and so may webhooks and aggregated APIs."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsTunnelDown.md'
      - alert: KubeVitalsTunnelSyncStale
        expr: max without (trouble) (kubevitals:open{trouble="TunnelSyncStale"})
        labels: {severity: warning}
        annotations:
          summary: "The SSH tunneler has stopped refreshing its nodes or its key."
          description: "Open tunnels go on working, but new nodes may get none."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsTunnelSyncStale.md'
      - alert: KubeVitalsNodeFlapping
        expr: max without (trouble) (kubevitals:open{trouble="NodeFlapping"})
        labels: {severity: warning}
        annotations:
          summary: "The node {{ $labels.node }} keeps returning to Ready."
          description: "Its pods leave and rejoin their Services each time, and may be evicted."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsNodeFlapping.md'
      - alert: KubeVitalsKubeletUnhealthy
        expr: max without (trouble) (kubevitals:open{trouble="KubeletUnhealthy"})
        labels: {severity: warning}
        annotations:
          summary: "The kubelet on {{ $labels.node }} fails its health check."
          description: "The node's pods are not started, stopped or probed."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsKubeletUnhealthy.md'
      - alert: KubeVitalsNodeInternalIPMissing
        expr: max without (trouble) (kubevitals:open{trouble="NodeInternalIPMissing"})
        labels: {severity: warning}
        annotations:
          summary: "The node {{ $labels.node }} has no InternalIP."
          description: "Logs, exec and pod networking may fail for it."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsNodeInternalIPMissing.md'
      - alert: KubeVitalsRepairFailing
        expr: max without (trouble) (kubevitals:open{trouble="RepairFailing"})
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.node }} cannot mend its node."
          description: "A repair failed, a budget is spent, or the ledger is broken."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsRepairFailing.md'
      - alert: KubeVitalsBlind
        expr: max without (trouble) (kubevitals:open{trouble="Blind"})
        labels: {severity: warning}
        annotations:
          summary: "kubevitals cannot tell whether {{ $labels.component }} works."
          description: "An outage of it would page nobody."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsBlind.md'
      - alert: KubeVitalsExporterAbsent
        expr: max without (trouble) (kubevitals:open{trouble="ExporterAbsent"})
        labels: {severity: critical}
        annotations:
          summary: "No kubevitals exporter reports."
          description: "No other kubevitals alert can fire for this cluster."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsExporterAbsent.md'
      # Not for people: alertmanager.yaml mutes symptoms with it, and sends it nowhere.
      - alert: KubeVitalsCause
        expr: kubevitals:cause_seen
        labels: {severity: none}
        annotations:
          summary: "{{ $labels.component }} is down, or has only just come back."
          description: "This alert exists to inhibit others."
          runbook_url: '{{ range query "kubevitals:runbooks" }}{{ .Labels.base }}{{ end }}/KubeVitalsCause.md'
