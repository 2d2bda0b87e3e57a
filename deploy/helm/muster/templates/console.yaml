{{- if .Values.console.enabled }}
{{- $it := dict "root" . "part" "console" "values" .Values.console "args" (list "console") "hasNoMetrics" true -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" $it | nindent 2 }}
spec:
  # Sessions are in the memory of one process.
  replicas: 1
  {{- include "muster.pod" $it | nindent 2 }}
{{- end }}
