{{- if .Values.clusterAgent.enabled }}
{{- $args := list "agent" "--stats-via" (ternary "auto" "direct" .Values.features.statsProxy) }}
{{- $it := dict "root" . "part" "cluster-agent" "values" .Values.clusterAgent "args" $args "account" true -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" $it | nindent 2 }}
spec:
  replicas: {{ .Values.clusterAgent.replicas }}
  {{- include "muster.pod" $it | nindent 2 }}
{{- include "muster.account" $it }}
{{- end }}
