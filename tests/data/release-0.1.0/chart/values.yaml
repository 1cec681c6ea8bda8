image:
  # Built from the Dockerfile. Name your own registry unless the nodes have the image already.
  repository: kubevitals
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The configuration file, for exporters and agents alike: see docs/configuration.md.
config: {}
commonLabels: {}

# TLS and passwords on our own ports.
webConfig:
  # A Secret with the key web.yaml, and the certificates that it names by relative path.
  secretName: ""
  # Set this if web.yaml turns TLS on, so that probes and scrapes use HTTPS.
  tls: false

rbac:
  create: true
  # Stores are tested by reading one named object. Add a resource for each other override store.
  storeReads: []  # - {apiGroup: "", resource: pods}
  # More namespaces in which to list pods and Leases. OpenShift's, and those of
  # config.components, are added without this.
  namespaces: []

# Works on any cluster, with no etcd credentials.
exporter:
  enabled: true
  replicas: 2
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
    - {key: CriticalAddonsOnly, operator: Exists}
  # From docs/benchmarks.md at 5,000 nodes. No CPU limit: a throttled probe would time out.
  resources:
    requests: {cpu: 30m, memory: 112Mi}
    limits: {memory: 256Mi}

# An exporter on each control-plane node, on the host's network: it can ask what binds to 127.0.0.1.
controlPlane:
  enabled: false
  port: 10370
  # Files on the host, as kubeadm names them. Only these three are mounted, never the CA's key.
  etcd:
    enabled: true
    caFile: /etc/kubernetes/pki/etcd/ca.crt
    certFile: /etc/kubernetes/pki/etcd/healthcheck-client.crt
    keyFile: /etc/kubernetes/pki/etcd/healthcheck-client.key
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: system-cluster-critical
  # Default: nodes with the label node-role.kubernetes.io/control-plane, whatever its value.
  nodeSelector: {}
  tolerations:
    - {operator: Exists}
  resources:
    requests: {cpu: 30m, memory: 112Mi}
    limits: {memory: 256Mi}

# The kubelet watchdog, on each node: see docs/watchdog.md.
agent:
  enabled: false
  port: 10371
  # off, dry-run or on. On needs Kubernetes 1.30. Reboots also need config.agent.reboot.enabled.
  repair: "off"
  stateDir: /var/lib/kubevitals
  extraArgs: []
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations:
    - {operator: Exists}
  resources:
    requests: {cpu: 5m, memory: 56Mi}
    limits: {memory: 128Mi}

# kube-prometheus-stack ignores the next three objects unless their labels have its `release`.
serviceMonitor:
  enabled: false
  labels: {}
  # Added to each endpoint: interval, tlsConfig, basicAuth, relabelings.
  endpoint: {interval: 15s}
podMonitor:
  enabled: false
  labels: {}
  endpoint: {interval: 15s}
prometheusRule:
  enabled: false
  labels: {}
  # By the names in docs/alerts.md. Times are seconds, or as 90s, 5m, 2h and 7d.
  graces: {}  # {ComponentDown: 5m}
  settings: {}  # {node_toggles: 8}
  runbookBase: ""  # the URL of your copy of docs/runbooks

# A ConfigMap for Grafana's sidecar.
dashboards:
  enabled: false
  namespace: ""  # default: the release's
  labels: {grafana_dashboard: "1"}
  annotations: {}
