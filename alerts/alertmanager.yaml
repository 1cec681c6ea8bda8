# An example of routing for the alerts of kubevitals. Put your own pager and ticket queue in place
# of the two webhooks. No inhibit rules are needed: only the cause of an outage pages.
route:
  receiver: tickets
  group_by: [cluster, alertname]
  group_wait: 15s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    - matchers: ['alertname="KubeVitalsCause"']
      receiver: nobody
    - matchers: ['severity="critical"']
      receiver: pager

receivers:
  - name: pager
    webhook_configs:
      - url: http://127.0.0.1:9099/pager
  - name: tickets
    webhook_configs:
      - url: http://127.0.0.1:9099/tickets
  - name: nobody

# These only save tickets: each drops a warning that another alert already covers.
inhibit_rules:
  - source_matchers: ['alertname="KubeVitalsCause"', 'component=~"kube-apiserver|etcd-main|etcd-leases[.].*"']
    target_matchers: ['alertname=~"KubeVitals(TunnelSyncStale|LeaderChurn|NodeFlapping|Blind)"']
    equal: [cluster]
  - source_matchers: ['alertname="KubeVitalsTunnelSyncStale"']
    target_matchers: ['alertname="KubeVitalsComponentDegraded"', 'component="tunnel"']
    equal: [cluster]
  - source_matchers: ['alertname=~"KubeVitals.*"', 'severity="critical"']
    target_matchers: ['alertname=~"KubeVitals(ComponentDown|ComponentDegraded|ComponentFlapping)"', 'severity="warning"']
    equal: [cluster, component]
  - source_matchers: ['alertname="KubeVitalsKubeletUnhealthy"']
    target_matchers: ['alertname="KubeVitalsNodeFlapping"']
    equal: [cluster, node]
