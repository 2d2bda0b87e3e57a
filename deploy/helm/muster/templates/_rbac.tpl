{{/* Renders an RBAC role and its binding. Arguments: root, part and rules. With namespace it is a Role, and otherwise a ClusterRole. */}}
{{- define "muster.role" }}
{{- $kind := ternary "Role" "ClusterRole" (not (not .namespace)) }}
{{- $name := printf "%s:%s%s" .root.Release.Namespace (include "muster.name" .) (.suffix | default "") }}
{{- range list $kind (printf "%sBinding" $kind) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ quote $name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
{{- if eq . $kind }}
rules:
  {{- range $.rules }}
  - {{ . }}
  {{- end }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $name }}}
subjects: [{kind: ServiceAccount, name: {{ include "muster.name" $ }}, namespace: {{ quote $.root.Release.Namespace }}}]
{{- end }}
{{- end }}
{{- end }}

{{- define "muster.account" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
{{- end }}
