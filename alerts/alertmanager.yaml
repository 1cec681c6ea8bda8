# Routes kubevitals' alerts, and mutes symptoms under their cause within one cluster.
# Put your own pager and ticket queue in place of the two webhooks.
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

# KubeVitalsCause fires with a store's or the apiservers' page and outlasts it by a few minutes,
# so that a scheduler that is still winning its election back pages nobody.
inhibit_rules:
  # An apiserver fails its checks without a store, and cannot start without it.
  - source_matchers: ['alertname="KubeVitalsCause"', 'component=~"etcd-.*"']
    target_matchers: ['alertname=~"KubeVitals(APIServerDown|ComponentDegraded)"', 'component="kube-apiserver"']
    equal: [cluster]
  # Leaders, nodes and the canary all need the apiserver, and the store that holds Leases.
  - source_matchers: ['alertname="KubeVitalsCause"', 'component=~"kube-apiserver|etcd-main|etcd-leases[.].*"']
    target_matchers: ['alertname=~"KubeVitals(ComponentDown|ComponentDegraded)"', 'kind=~"control-plane|tunnel"']
    equal: [cluster]
  - source_matchers: ['alertname="KubeVitalsCause"', 'component=~"kube-apiserver|etcd-main|etcd-leases[.].*"']
    target_matchers: ['alertname=~"KubeVitals(TunnelDown|TunnelSyncStale|LeaderChurn|NodeFlapping|Blind)"']
    equal: [cluster]
  - source_matchers: ['alertname="KubeVitalsTunnelDown"']
    target_matchers: ['alertname=~"KubeVitals(ComponentDown|ComponentDegraded)"', 'kind="tunnel"']
    equal: [cluster]
  - source_matchers: ['alertname="KubeVitalsTunnelSyncStale"']
    target_matchers: ['alertname="KubeVitalsComponentDegraded"', 'component="tunnel"']
    equal: [cluster]
  - source_matchers: ['alertname=~"KubeVitals(ComponentDown|EtcdStoreDown)"']
    target_matchers: ['alertname="KubeVitalsComponentDegraded"']
    equal: [cluster, component]
  - source_matchers: ['alertname="KubeVitalsKubeletUnhealthy"']
    target_matchers: ['alertname="KubeVitalsNodeFlapping"']
    equal: [cluster, node]
