# The chart does not create Secrets. Create each credentialsSecret below before you install it.
# Each Secret has one key, muster.creds, which holds a file from `muster init` or `muster enroll`.
# That file also tells an agent which cluster and sites it serves.

image:
  # Build deploy/Dockerfile, and push it to your own registry.
  repository: muster
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

nats:
  # The NATS server. The default is the address in the credentials file.
  url: ""
  # The NATS server for KubeEdge nodes, which can't reach a Service. The default is the address in the credentials file.
  outsideUrl: ""

# Environment variables for every container, in the format of a pod spec.
env: []

coordinator:
  # Set this to false if the coordinators run somewhere else. A fleet needs them in only one place.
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
  # A Secret to mount at ~/.ssh, with files such as id_ed25519, known_hosts and config.
  # It is needed only if the agent's credentials also include a site.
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
  # The same as clusterAgent.sshSecret. If you set it, raise the memory limit too.
  sshSecret: ""
  # Run a second DaemonSet for KubeEdge nodes. It uses the host network.
  edge: true
  # The port on the host's loopback address at which that DaemonSet serves its health probes.
  edgePort: 9465
  args: []
  resources:
    requests: {cpu: 5m, memory: 16Mi}
    limits: {memory: 64Mi}
  nodeSelector: {}
  tolerations: [{operator: Exists}]

# The web console. It has no Service: reach it with `kubectl port-forward`, and take the login link from its log.
console:
  enabled: false
  # Everyone who logs in acts with these credentials, so issue them with `--role viewer`.
  credentialsSecret: muster-console
  args: []
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []

# Each feature grants the cluster agent the RBAC permissions that it needs.
# The agent can always watch Nodes and CSRs, and read stats directly from kubelets.
features:
  # Create bootstrap tokens for `muster join` and `muster render`. Grants create and delete on Secrets in kube-system.
  kubeadm: true
  # Join KubeEdge nodes. Grants access to cloudcore's token in this namespace, which must exist.
  keadmNamespace: ""
  # Approve kubelets' certificate signing requests, for jobs that use --approve-csrs.
  approveCsrs: false
  # Change labels and taints with `muster sync`, and set labels that a kubelet may not set, such as node roles.
  # Grants patch on every Node.
  labelNodes: false
  # Connect to the Cluster API workload clusters in these namespaces. Grants get on every Secret in them.
  workloadNamespaces: []
  # Connect to the Karmada members whose Secrets are in these namespaces. Grants get on every Secret in them.
  memberNamespaces: []
  # Collect pods and events with `muster logs`. Grants list on all pods and events.
  logs: false
  # Extra ClusterRole rules for `muster apply`, which needs get, create and patch on each kind that it applies.
  applyRules: []
  # Remove nodes with `muster leave`. Allows the agent to evict any pod and delete any Node.
  leave: false
  # Drain and verify nodes for `muster upgrade`, `reboot` and `patch`. Allows the agent to evict any pod and patch any Node.
  maintenance: false
  # Include pods that have not started in pod counts. Grants list and watch on all pods.
  countPods: true
  # Read kubelet stats through the API server. Grants get on nodes/proxy, which also allows exec in any pod.
  statsProxy: false
  # The namespaces in which `muster render` may store user-data. The agent can read every Secret in them.
  renderNamespaces: []
  # Render user-data for OpenShift. Grants access to its Ignition user-data Secrets, pull secret and bootstrap tokens.
  openshift: false

# These need the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
