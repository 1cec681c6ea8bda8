{{/*
The selector and pod template of all three workloads.
Takes root, component, values, account, port, args, and optionally onHost, asRoot, env, volumes and mounts.
*/}}
{{- define "kubevitals.workload" -}}
{{- $root := .root -}}
{{- $web := $root.Values.webConfig -}}
{{- $selector := include "kubevitals.selector" $root | fromYaml | merge (dict "app.kubernetes.io/component" .component) -}}
{{- if and $web.tls (not $web.secretName) }}{{ fail "webConfig.tls needs webConfig.secretName" }}{{ end -}}
selector:
  matchLabels:
    {{- toYaml $selector | nindent 4 }}
template:
  metadata:
    labels:
      {{- merge (deepCopy $selector) .values.podLabels $root.Values.commonLabels | toYaml | nindent 6 }}
    annotations:
      {{- merge (dict "checksum/config" (include "kubevitals.config" $root | sha256sum)) .values.podAnnotations | toYaml | nindent 6 }}
  spec:
    serviceAccountName: {{ include "kubevitals.name" $root }}-{{ .account }}
    enableServiceLinks: false
    {{- with .values.priorityClassName }}
    priorityClassName: {{ . }}
    {{- end }}
    {{- if .onHost }}
    hostNetwork: true
    dnsPolicy: ClusterFirstWithHostNet
    {{- end }}
    {{- with .values.nodeSelector }}
    nodeSelector:
      {{- toYaml . | nindent 6 }}
    {{- end }}
    tolerations:
      {{- toYaml .values.tolerations | nindent 6 }}
    {{- with $root.Values.image.pullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - name: {{ . }}
      {{- end }}
    {{- end }}
    securityContext:
      {{- if .asRoot }}
      runAsUser: 0
      {{- else }}
      runAsNonRoot: true
      {{- end }}
      seccompProfile: {type: RuntimeDefault}
    containers:
      - name: kubevitals
        image: {{ printf "%s:%s" $root.Values.image.repository ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
        imagePullPolicy: {{ $root.Values.image.pullPolicy }}
        args:
          {{- toYaml .args | nindent 10 }}
          - --config.file=/etc/kubevitals/config/kubevitals.yaml
          - --web.listen-address=:{{ .port }}
          {{- if .onHost }}
          - --node-name=$(NODE_NAME)
          {{- end }}
          {{- if $web.secretName }}
          - --web.config.file=/etc/kubevitals/web/web.yaml
          {{- end }}
          {{- range .values.extraArgs }}
          - {{ quote . }}
          {{- end }}
        {{- if .onHost }}
        env:
          - name: NODE_NAME
            valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          {{- with .env }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
        {{- end }}
        ports:
          - {name: metrics, containerPort: {{ .port }}}
        {{- $scheme := ternary "HTTPS" "HTTP" $web.tls }}
        livenessProbe:
          httpGet: {path: /-/healthy, port: metrics, scheme: {{ $scheme }}}
          periodSeconds: 10
          timeoutSeconds: 5
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /-/ready, port: metrics, scheme: {{ $scheme }}}
          periodSeconds: 5
          timeoutSeconds: 5
        resources:
          {{- toYaml .values.resources | nindent 10 }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
          - {name: config, mountPath: /etc/kubevitals/config, readOnly: true}
          {{- if $web.secretName }}
          - {name: web, mountPath: /etc/kubevitals/web, readOnly: true}
          {{- end }}
          {{- with concat (.mounts | default list) .values.extraVolumeMounts }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
    volumes:
      - name: config
        configMap: {name: {{ include "kubevitals.name" $root }}}
      {{- if $web.secretName }}
      - name: web
        secret: {secretName: {{ $web.secretName }}}
      {{- end }}
      {{- with concat (.volumes | default list) .values.extraVolumes }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
{{- end -}}
