{{- if .Values.coordinator.enabled }}
{{- $it := dict "root" . "part" "coordinator" "values" .Values.coordinator "args" (list "coordinator") -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "muster.metadata" $it | nindent 2 }}
spec:
  replicas: {{ .Values.coordinator.replicas }}
  {{- include "muster.pod" $it | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "muster.metadata" $it | nindent 2 }}
spec:
  selector:
    {{- include "muster.labels" $it | nindent 4 }}
  ports: [{name: metrics, port: 9464, targetPort: metrics}]
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "muster.metadata" $it | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "muster.labels" $it | nindent 6 }}
  endpoints: [{port: metrics, honorLabels: true}]
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "muster.metadata" $it | nindent 2 }}
    {{- with .Values.prometheusRule.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  {{- .Files.Get "rules.yaml" | nindent 2 }}
{{- end }}
{{- end }}
