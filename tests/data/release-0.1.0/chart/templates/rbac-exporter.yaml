{{- if and .Values.rbac.create (or .Values.exporter.enabled .Values.controlPlane.enabled) -}}
{{- $follow := list "list" "watch" -}}
{{- $pods := dict "apiGroups" (list "") "resources" (list "pods") "verbs" $follow -}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" $follow -}}
{{- $slices := dict "apiGroups" (list "discovery.k8s.io") "resources" (list "endpointslices") "verbs" $follow -}}
{{- $logs := dict "apiGroups" (list "") "resources" (list "pods/log") "verbs" (list "get") -}}
{{- $nodeLeases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "verbs" (list "get") -}}

{{- $cluster := list
  (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" $follow)
  (dict "nonResourceURLs" (list "/readyz" "/version" "/healthz/SSH Tunnel Check") "verbs" (list "get")) -}}
{{- $stores := list
  (dict "apiGroup" "" "resource" "configmaps")
  (dict "apiGroup" "" "resource" "events")
  (dict "apiGroup" "coordination.k8s.io" "resource" "leases") -}}
{{- range concat $stores .Values.rbac.storeReads -}}
{{- $cluster = append $cluster (dict "apiGroups" (list .apiGroup) "resources" (list .resource) "resourceNames" (list "kubevitals-store-probe") "verbs" (list "get")) -}}
{{- end -}}
{{- include "kubevitals.grant" (dict "root" . "suffix" "exporter" "account" "exporter" "namespace" false "rules" $cluster) -}}

{{- /* Pods' specs can hold secrets, so they are read in named namespaces and never cluster-wide. */ -}}
{{- $own := .Values.config.namespace | default .Release.Namespace -}}
{{- $needs := list
  (list "kube-system" $pods) (list "kube-system" $leases) (list "default" $slices)
  (list "kube-node-lease" $nodeLeases) (list $own $pods) (list $own $logs) -}}
{{- $more := .Values.rbac.namespaces -}}
{{- if .Capabilities.APIVersions.Has "config.openshift.io/v1" -}}
{{- $more = concat $more (list "openshift-kube-apiserver" "openshift-kube-scheduler" "openshift-kube-controller-manager" "openshift-etcd") -}}
{{- end -}}
{{- range $more -}}
{{- $needs = concat $needs (list (list . $pods) (list . $leases)) -}}
{{- end -}}
{{- range .Values.config.components -}}
{{- $namespace := .namespace | default "kube-system" -}}
{{- if .selector -}}
{{- $needs = append $needs (list $namespace $pods) -}}
{{- else if .service -}}
{{- $needs = append $needs (list (ternary (splitList "/" .service | first) $namespace (contains "/" .service)) $slices) -}}
{{- end -}}
{{- end -}}
{{- $byNamespace := dict -}}
{{- range $needs -}}
{{- $_ := set $byNamespace (first .) (append (get $byNamespace (first .) | default list) (last .) | uniq) -}}
{{- end -}}
{{- range $namespace, $rules := $byNamespace -}}
{{- include "kubevitals.grant" (dict "root" $ "suffix" "exporter" "account" "exporter" "namespace" $namespace "rules" $rules) -}}
{{- end -}}
{{- end }}
