{{- /* Exporters on the control-plane nodes see all that these would, so they take their place. */ -}}
{{- if and .Values.exporter.enabled (not .Values.controlPlane.enabled) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kubevitals.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ .Values.exporter.replicas }}
  {{- include "kubevitals.workload" (dict "root" . "component" "exporter" "values" .Values.exporter "account" "exporter" "port" 10370 "args" (list "serve")) | nindent 2 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kubevitals.selector" $ | nindent 14 }}
              app.kubernetes.io/component: exporter
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kubevitals.metadata" (dict "root" .) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "kubevitals.selector" . | nindent 6 }}
      app.kubernetes.io/component: exporter
{{- end }}
