{{- if and .Values.serviceMonitor.enabled .Values.podMonitor.enabled -}}
{{- fail "turn on serviceMonitor or podMonitor, not both: everything would be scraped twice" -}}
{{- end -}}
{{- range $kind, $monitor := dict "ServiceMonitor" .Values.serviceMonitor "PodMonitor" .Values.podMonitor -}}
{{- if $monitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: {{ $kind }}
metadata:
  {{- include "kubevitals.metadata" (dict "root" $ "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kubevitals.selector" $ | nindent 6 }}
  {{ ternary "endpoints" "podMetricsEndpoints" (eq $kind "ServiceMonitor") }}:
    {{- $own := dict "port" "metrics" "scheme" (ternary "https" "http" $.Values.webConfig.tls) }}
    {{- list (mergeOverwrite $own $monitor.endpoint) | toYaml | nindent 4 }}
{{- end -}}
{{- end -}}

{{- with .Values.prometheusRule -}}
{{- if .enabled -}}
{{- $file := $.Files.Get "files/kubevitals.rules.yaml" | fromYaml -}}
{{- $wanted := dict "kubevitals:grace_seconds" (deepCopy .graces) "kubevitals:setting" (deepCopy .settings) -}}
{{- range $rule := (first $file.groups).rules -}}
{{- $_ := set $rule "expr" (ternary $rule.expr ($rule.expr | int64 | toString) (kindIs "string" $rule.expr)) -}}
{{- $changes := get $wanted ($rule.record | default "") | default dict -}}
{{- $name := values ($rule.labels | default dict) | first | default "" -}}
{{- if hasKey $changes $name -}}
{{- $_ := set $rule "expr" (include "kubevitals.seconds" (get $changes $name)) -}}
{{- $_ := unset $changes $name -}}
{{- else if and $.Values.prometheusRule.runbookBase (eq ($rule.record | default "") "kubevitals:runbooks") -}}
{{- $_ := set $rule.labels "base" (trimSuffix "/" $.Values.prometheusRule.runbookBase) -}}
{{- end -}}
{{- end -}}
{{- range $_, $left := $wanted -}}
{{- range $name, $_ := $left }}{{ fail (printf "prometheusRule has no grace or setting named %s; see docs/alerts.md" $name) }}{{ end -}}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kubevitals.metadata" (dict "root" $ "labels" .labels) | nindent 2 }}
spec:
  {{- toYaml $file | nindent 2 }}
{{- end -}}
{{- end -}}

{{- with .Values.dashboards -}}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubevitals.metadata" (dict "root" $ "suffix" "dashboards" "namespace" .namespace "labels" .labels) | nindent 2 }}
  annotations:
    {{- toYaml .annotations | nindent 4 }}
data:
  {{- ($.Files.Glob "files/*.json").AsConfig | nindent 2 }}
{{- end -}}
{{- end }}
