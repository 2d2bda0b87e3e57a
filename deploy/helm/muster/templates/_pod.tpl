{{- define "muster.name" -}}
{{ printf "%s-%s" (.root.Release.Name | trunc 45 | trimSuffix "-") .part }}
{{- end }}

{{- define "muster.labels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .part }}
{{- end }}

{{- define "muster.metadata" -}}
name: {{ include "muster.name" . }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
labels:
  {{- include "muster.labels" . | nindent 2 }}
{{- end }}

{{/* Renders a workload's selector and pod template. Arguments: root, part, values and args. Optional: account, isEdge and hasNoMetrics. */}}
{{- define "muster.pod" -}}
{{- $all := .root.Values }}
{{- $url := ternary $all.nats.outsideUrl $all.nats.url (not (not .isEdge)) -}}
selector:
  matchLabels:
    {{- include "muster.labels" . | nindent 4 }}
template:
  metadata:
    labels:
      {{- include "muster.labels" . | nindent 6 }}
  spec:
    {{- if .account }}
    serviceAccountName: {{ include "muster.name" . }}
    {{- end }}
    automountServiceAccountToken: {{ not (not .account) }}
    enableServiceLinks: false
    {{- if .isEdge }}
    hostNetwork: true
    dnsPolicy: Default
    {{- end }}
    {{- with $all.image.pullSecrets }}
    imagePullSecrets: {{ toJson . }}
    {{- end }}
    {{- with .values.nodeSelector }}
    nodeSelector: {{ toJson . }}
    {{- end }}
    {{- with .values.tolerations }}
    tolerations: {{ toJson . }}
    {{- end }}
    affinity:
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions:
                - {key: node-role.kubernetes.io/edge, operator: {{ if .isEdge }}Exists{{ else }}DoesNotExist{{ end }}}
                - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
    securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
    containers:
      - name: muster
        image: {{ printf "%s:%s" $all.image.repository (toString ($all.image.tag | default .root.Chart.AppVersion)) | quote }}
        imagePullPolicy: {{ $all.image.pullPolicy }}
        command: [muster]
        args: {{ concat .args .values.args | toJson }}
        env:
          - {name: HOME, value: /home/muster}
          - {name: NATS_CREDS, value: /credentials/muster.creds}
          {{- with $url }}
          - {name: NATS_URL, value: {{ quote . }}}
          {{- end }}
          - {name: MUSTER_LOG_FORMAT, value: json}
          - {name: MUSTER_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          {{- if .isEdge }}
          - {name: MUSTER_METRICS_LISTEN, value: "127.0.0.1:{{ .values.edgePort }}"}
          {{- else }}
          - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
          - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          - {name: MUSTER_METRICS_LISTEN, value: "[$(POD_IP)]:9464"}
          {{- end }}
          {{- range $all.env }}
          - {{ toJson . }}
          {{- end }}
        {{- if not .hasNoMetrics }}
        {{- $probe := "port: metrics" }}
        {{- if .isEdge }}
        {{- $probe = printf "host: 127.0.0.1, port: %v" .values.edgePort }}
        {{- else }}
        ports: [{name: metrics, containerPort: 9464}]
        {{- end }}
        livenessProbe: {httpGet: {path: /healthz, {{ $probe }}}, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, {{ $probe }}}, timeoutSeconds: 5}
        {{- end }}
        resources: {{ toJson .values.resources }}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        volumeMounts:
          - {name: credentials, mountPath: /credentials, readOnly: true}
          - {name: home, mountPath: /home/muster}
          - {name: tmp, mountPath: /tmp}
          {{- if .values.sshSecret }}
          - {name: ssh, mountPath: /home/muster/.ssh, readOnly: true}
          {{- end }}
    volumes:
      - {name: credentials, secret: {secretName: {{ quote .values.credentialsSecret }}, defaultMode: 288}}
      - {name: home, emptyDir: {}}
      - {name: tmp, emptyDir: {}}
      {{- with .values.sshSecret }}
      - {name: ssh, secret: {secretName: {{ quote . }}, defaultMode: 288}}
      {{- end }}
{{- end }}
