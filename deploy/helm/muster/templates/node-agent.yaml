{{- if .Values.nodeAgent.enabled }}
{{- $usual := dict "root" . "part" "node-agent" "values" .Values.nodeAgent "account" true "args" (list "agent" "--kubelet" "https://[$(HOST_IP)]:10250") }}
{{- $edge := dict "root" . "part" "edge-agent" "values" .Values.nodeAgent "isEdge" true "args" (list "agent" "--kubelet" "http://127.0.0.1:10350") }}
{{- range ternary (list $usual $edge) (list $usual) .Values.nodeAgent.edge }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
spec:
  # Offline nodes count as unavailable, and must not block the update of the other nodes.
  updateStrategy: {rollingUpdate: {maxUnavailable: 50%}}
  {{- include "muster.pod" . | nindent 2 }}
{{- end }}
{{- include "muster.account" $usual }}
{{- include "muster.role" (merge (dict "rules" (list `{apiGroups: [""], resources: [nodes/stats], verbs: [get]}`)) $usual) }}
{{- end }}
