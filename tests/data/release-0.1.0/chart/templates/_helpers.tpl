{{- define "kubevitals.name" -}}
{{- ternary .Release.Name (printf "%s-kubevitals" .Release.Name) (contains "kubevitals" .Release.Name) | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{/* The canary finds our pods by the first label, so it cannot be changed. */}}
{{- define "kubevitals.selector" -}}
app.kubernetes.io/name: kubevitals
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* Takes root, and optionally suffix, namespace (false for none) and labels. */}}
{{- define "kubevitals.metadata" -}}
{{- $own := include "kubevitals.selector" .root | fromYaml -}}
{{- $_ := set $own "app.kubernetes.io/version" .root.Chart.AppVersion -}}
name: {{ include "kubevitals.name" .root }}{{ with .suffix }}-{{ . }}{{ end }}
{{- if not (kindIs "bool" .namespace) }}
namespace: {{ .namespace | default .root.Release.Namespace }}
{{- end }}
labels:
  {{- merge $own (.labels | default dict) .root.Values.commonLabels | toYaml | nindent 2 }}
{{- end -}}

{{/* YAML reads bare on and off as booleans. */}}
{{- define "kubevitals.repair" -}}
{{- $mode := .Values.agent.repair -}}
{{- if kindIs "bool" $mode }}{{ ternary "on" "off" $mode }}{{ else }}{{ $mode }}{{ end -}}
{{- end -}}

{{- define "kubevitals.config" -}}
{{- $config := deepCopy .Values.config -}}
{{- if or (hasKey ($config.agent | default dict) "repair") (hasKey ($config.agent | default dict) "state_dir") -}}
{{- fail "set agent.repair and agent.stateDir, not config.agent: the chart's rights and mounts follow from them" -}}
{{- end -}}
{{- mergeOverwrite $config (dict "agent" (dict "repair" (include "kubevitals.repair" .))) | toYaml -}}
{{- end -}}

{{- define "kubevitals.seconds" -}}
{{- if kindIs "string" . -}}
{{- $unit := get (dict "s" 1 "m" 60 "h" 3600 "d" 86400) (regexFind "[smhd]$" .) | default 1 -}}
{{- mul (regexFind "^[0-9]+" . | atoi) $unit -}}
{{- else -}}
{{- int64 . -}}
{{- end -}}
{{- end -}}

{{/* A role and its binding. Takes root, suffix, account, namespace (false for the cluster) and rules. */}}
{{- define "kubevitals.grant" -}}
{{- $kind := ternary "ClusterRole" "Role" (kindIs "bool" .namespace) -}}
{{- $name := include "kubevitals.name" .root }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "kubevitals.metadata" . | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "kubevitals.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}-{{ .suffix }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-{{ .account }}, namespace: {{ .root.Release.Namespace }}}
{{- end -}}
