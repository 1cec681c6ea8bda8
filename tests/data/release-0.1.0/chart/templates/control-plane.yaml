{{- if .Values.controlPlane.enabled -}}
{{- $values := .Values.controlPlane -}}
{{- $args := list "serve" -}}
{{- $volumes := list -}}
{{- $mounts := list -}}
{{- if $values.etcd.enabled -}}
{{- range $flag, $path := dict "etcd-cafile" $values.etcd.caFile "etcd-certfile" $values.etcd.certFile "etcd-keyfile" $values.etcd.keyFile -}}
{{- $inside := printf "/etc/kubevitals/%s" $flag -}}
{{- $args = append $args (printf "--%s=%s" $flag $inside) -}}
{{- $volumes = append $volumes (dict "name" $flag "hostPath" (dict "path" $path "type" "File")) -}}
{{- $mounts = append $mounts (dict "name" $flag "mountPath" $inside "readOnly" true) -}}
{{- end -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "kubevitals.metadata" (dict "root" . "suffix" "control-plane") | nindent 2 }}
spec:
  {{- /* etcd's key belongs to root, and is not readable by others. */}}
  {{- include "kubevitals.workload" (dict "root" . "component" "control-plane" "values" $values "account" "exporter" "port" $values.port "args" $args "onHost" true "asRoot" $values.etcd.enabled "volumes" $volumes "mounts" $mounts) | nindent 2 }}
      {{- if not $values.nodeSelector }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      {{- end }}
{{- end }}
