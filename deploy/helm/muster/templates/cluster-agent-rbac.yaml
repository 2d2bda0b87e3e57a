{{- if .Values.clusterAgent.enabled }}
{{- $it := dict "root" . "part" "cluster-agent" }}
{{- $features := .Values.features }}
{{- $rules := list
  `{apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}`
  `{apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}`
  `{apiGroups: [""], resources: [nodes/stats], verbs: [get]}`
  `{apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, list, watch]}` }}
{{- if or $features.kubeadm $features.keadmNamespace }}
{{- $rules = concat $rules (list
  `{apiGroups: [apps], resources: [daemonsets], verbs: [list]}`) }}
{{- end }}
{{- if $features.kubeadm }}
{{- $rules = concat $rules (list
  `{apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}`) }}
{{- end }}
{{- if $features.approveCsrs }}
{{- $rules = concat $rules (list
  `{apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests/approval], verbs: [update]}`
  `{apiGroups: [certificates.k8s.io], resources: [signers], resourceNames: [kubernetes.io/kube-apiserver-client-kubelet, kubernetes.io/kubelet-serving], verbs: [approve]}`) }}
{{- end }}
{{- if $features.labelNodes }}
{{- $rules = concat $rules (list
  `{apiGroups: [""], resources: [nodes], verbs: [patch]}`) }}
{{- end }}
{{- if $features.leave }}
{{- $rules = concat $rules (list
  `{apiGroups: [""], resources: [nodes], verbs: [patch, delete]}`
  `{apiGroups: [""], resources: [pods], verbs: [list]}`
  `{apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}`
  `{apiGroups: [""], resources: [pods/eviction], verbs: [create]}`) }}
{{- end }}
{{- if $features.maintenance }}
{{- $rules = concat $rules (list
  `{apiGroups: [""], resources: [nodes], verbs: [patch]}`
  `{apiGroups: [""], resources: [pods], verbs: [list]}`
  `{apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}`
  `{apiGroups: [""], resources: [pods/eviction], verbs: [create]}`) }}
{{- end }}
{{- if $features.countPods }}
{{- $rules = concat $rules (list
  `{apiGroups: [""], resources: [pods], verbs: [list, watch]}`) }}
{{- end }}
{{- if $features.statsProxy }}
{{- $rules = concat $rules (list
  `{apiGroups: [""], resources: [nodes/proxy], verbs: [get]}`) }}
{{- end }}
{{- if $features.workloadNamespaces }}
{{- $rules = concat $rules (list
  `{apiGroups: [cluster.x-k8s.io], resources: [clusters, machines, machinepools], verbs: [get, list]}`) }}
{{- end }}
{{- if $features.memberNamespaces }}
{{- $rules = concat $rules (list
  `{apiGroups: [cluster.karmada.io], resources: [clusters], verbs: [get, list]}`) }}
{{- end }}
{{- if $features.logs }}
{{- $rules = concat $rules (list
  `{apiGroups: [""], resources: [pods, events], verbs: [list]}`) }}
{{- end }}
{{- range $features.applyRules }}
{{- $rules = append $rules (toJson .) }}
{{- end }}
{{- include "muster.role" (merge (dict "rules" $rules) $it) }}
{{- range concat $features.workloadNamespaces $features.memberNamespaces | uniq }}
{{- include "muster.role" (merge (dict "namespace" . "suffix" ":managed" "rules" (list
  `{apiGroups: [""], resources: [secrets], verbs: [get]}`)) $it) }}
{{- end }}
{{- include "muster.role" (merge (dict "namespace" "kube-system" "suffix" ":kurl" "rules" (list
  `{apiGroups: [""], resources: [configmaps], resourceNames: [kurl-config], verbs: [get]}`)) $it) }}
{{- if $features.kubeadm }}
{{- include "muster.role" (merge (dict "namespace" "kube-system" "suffix" ":kubeadm" "rules" (list
  `{apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config, kubelet-config], verbs: [get]}`
  `{apiGroups: [""], resources: [secrets], verbs: [create, delete]}`)) $it) }}
{{- include "muster.role" (merge (dict "namespace" "kube-public" "suffix" ":kubeadm" "rules" (list
  `{apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}`)) $it) }}
{{- end }}
{{- if $features.maintenance }}
{{- include "muster.role" (merge (dict "namespace" "kube-node-lease" "suffix" ":maintenance" "rules" (list
  `{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}`)) $it) }}
{{- include "muster.role" (merge (dict "namespace" "kube-system" "suffix" ":maintenance" "rules" (list
  `{apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config, kubelet-config], verbs: [get]}`)) $it) }}
{{- include "muster.role" (merge (dict "namespace" "kube-public" "suffix" ":maintenance" "rules" (list
  `{apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}`)) $it) }}
{{- end }}
{{- with $features.keadmNamespace }}
{{- include "muster.role" (merge (dict "namespace" . "suffix" ":keadm" "rules" (list
  `{apiGroups: [""], resources: [secrets], resourceNames: [tokensecret], verbs: [get]}`
  `{apiGroups: [""], resources: [configmaps, services], resourceNames: [cloudcore, cloudcore-elb], verbs: [get]}`
  `{apiGroups: [apps], resources: [deployments], resourceNames: [cloudcore], verbs: [get]}`)) $it) }}
{{- end }}
{{- range $features.renderNamespaces }}
{{- include "muster.role" (merge (dict "namespace" . "suffix" ":render" "rules" (list
  `{apiGroups: [""], resources: [secrets], verbs: [create, get, update]}`)) $it) }}
{{- end }}
{{- if $features.openshift }}
{{- include "muster.role" (merge (dict "namespace" "openshift-config" "suffix" ":openshift" "rules" (list
  `{apiGroups: [""], resources: [secrets], resourceNames: [pull-secret, agent-auth-token], verbs: [get]}`)) $it) }}
{{- include "muster.role" (merge (dict "namespace" "openshift-machine-config-operator" "suffix" ":openshift" "rules" (list
  `{apiGroups: [""], resources: [secrets], resourceNames: [node-bootstrapper-token], verbs: [get]}`)) $it) }}
{{- include "muster.role" (merge (dict "namespace" "openshift-machine-api" "suffix" ":openshift" "rules" (list
  `{apiGroups: [""], resources: [secrets], resourceNames: [worker-user-data, worker-user-data-managed], verbs: [get]}`)) $it) }}
{{- end }}
{{- end }}
