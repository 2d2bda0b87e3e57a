# Each credentials Secret has one key, muster.creds, with a file from `muster init` or `muster enroll`.
# The chart makes no Secret, and its agents take their cluster and sites from those files.

image:
  # Build deploy/Dockerfile, and push it to a registry of yours.
  repository: muster
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

nats:
  # The default is the address in the credentials.
  url: ""
  # For edge nodes, which can't reach a Service. The default is again the one in the credentials.
  outsideUrl: ""

# For every container, as in a pod's spec.
env: []

coordinator:
  # A fleet needs coordinators in one place only.
  enabled: true
  credentialsSecret: muster-coordinator
  replicas: 1
  args: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []

clusterAgent:
  enabled: true
  credentialsSecret: muster-cluster-agent
  # For credentials that also have a site: a Secret whose files appear in ~/.ssh, such as id_ed25519, known_hosts and config.
  sshSecret: ""
  replicas: 1
  args: []
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}
  nodeSelector: {}
  tolerations: []

nodeAgent:
  enabled: true
  credentialsSecret: muster-node-agent
  # As for clusterAgent. Raise the memory limit too.
  sshSecret: ""
  # A second DaemonSet for KubeEdge nodes, on the host's network.
  edge: true
  # Where that one serves its probes, on the host's loopback.
  edgePort: 9465
  args: []
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}
  nodeSelector: {}
  tolerations: [{operator: Exists}]

# What the cluster's agent may do. It can always follow Nodes and CSRs, and read kubelets directly.
features:
  # Making bootstrap tokens, for join and render. It takes create and delete on Secrets in kube-system.
  kubeadm: true
  # Reading cloudcore's token in this namespace, which must exist.
  keadmNamespace: ""
  approveCsrs: false
  # Setting labels that a kubelet may not set itself, such as roles. It takes patch on every Node.
  labelNodes: false
  # Reaching the Cluster API clusters in these namespaces. It takes get on every Secret there.
  workloadNamespaces: []
  # The same for the namespaces with the Secrets of Karmada's members.
  memberNamespaces: []
  # Listing all pods and events, for `muster logs`.
  logs: false
  # Rules of a ClusterRole for `muster apply`, which needs get, create and patch on each kind.
  applyRules: []
  # Evicting any pod and deleting any Node.
  leave: false
  # Counting pods that have not started. It takes list and watch on all pods.
  countPods: true
  # Stats through the API server. nodes/proxy also allows exec in any pod.
  statsProxy: false
  # Where Render jobs may store user-data. The agent can read every Secret there.
  renderNamespaces: []
  # OpenShift's pointers, pull secret and bootstrap tokens.
  openshift: false

# These need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
