# Generated from deploy/helm/muster by scripts/manifests. It needs the namespace muster and three Secrets; see docs/guides/deploy.md.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-cluster-agent
  namespace: "muster"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: "muster"
    app.kubernetes.io/component: cluster-agent
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster-node-agent
  namespace: "muster"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: "muster"
    app.kubernetes.io/component: node-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "muster:muster-cluster-agent"
rules:
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes/stats], verbs: [get]}
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "muster:muster-node-agent"
rules:
  - {apiGroups: [""], resources: [nodes/stats], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "muster:muster-cluster-agent"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "muster:muster-cluster-agent"}
subjects: [{kind: ServiceAccount, name: muster-cluster-agent, namespace: "muster"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "muster:muster-node-agent"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "muster:muster-node-agent"}
subjects: [{kind: ServiceAccount, name: muster-node-agent, namespace: "muster"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "muster:muster-cluster-agent:kurl"
  namespace: "kube-system"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kurl-config], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "muster:muster-cluster-agent:kubeadm"
  namespace: "kube-system"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kubeadm-config, kubelet-config], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "muster:muster-cluster-agent:kubeadm"
  namespace: "kube-public"
rules:
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-info], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "muster:muster-cluster-agent:kurl"
  namespace: "kube-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "muster:muster-cluster-agent:kurl"}
subjects: [{kind: ServiceAccount, name: muster-cluster-agent, namespace: "muster"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "muster:muster-cluster-agent:kubeadm"
  namespace: "kube-system"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "muster:muster-cluster-agent:kubeadm"}
subjects: [{kind: ServiceAccount, name: muster-cluster-agent, namespace: "muster"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "muster:muster-cluster-agent:kubeadm"
  namespace: "kube-public"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "muster:muster-cluster-agent:kubeadm"}
subjects: [{kind: ServiceAccount, name: muster-cluster-agent, namespace: "muster"}]
---
apiVersion: v1
kind: Service
metadata:
  name: muster-coordinator
  namespace: "muster"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: "muster"
    app.kubernetes.io/component: coordinator
spec:
  selector:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: "muster"
    app.kubernetes.io/component: coordinator
  ports: [{name: metrics, port: 9464, targetPort: metrics}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-node-agent
  namespace: "muster"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: "muster"
    app.kubernetes.io/component: node-agent
spec:
  # Offline nodes count as unavailable, and must not block the update of the other nodes.
  updateStrategy: {rollingUpdate: {maxUnavailable: 50%}}
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/instance: "muster"
      app.kubernetes.io/component: node-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
        app.kubernetes.io/instance: "muster"
        app.kubernetes.io/component: node-agent
    spec:
      serviceAccountName: muster-node-agent
      automountServiceAccountToken: true
      enableServiceLinks: false
      tolerations: [{"operator":"Exists"}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/edge, operator: DoesNotExist}
                  - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: muster
          image: "muster:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [muster]
          args: ["agent","--kubelet","https://[$(HOST_IP)]:10250"]
          env:
            - {name: HOME, value: /home/muster}
            - {name: NATS_CREDS, value: /credentials/muster.creds}
            - {name: MUSTER_LOG_FORMAT, value: json}
            - {name: MUSTER_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MUSTER_METRICS_LISTEN, value: "[$(POD_IP)]:9464"}
          ports: [{name: metrics, containerPort: 9464}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          resources: {"limits":{"memory":"64Mi"},"requests":{"cpu":"5m","memory":"16Mi"}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
            - {name: home, mountPath: /home/muster}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: credentials, secret: {secretName: "muster-node-agent", defaultMode: 288}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: muster-edge-agent
  namespace: "muster"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: "muster"
    app.kubernetes.io/component: edge-agent
spec:
  # Offline nodes count as unavailable, and must not block the update of the other nodes.
  updateStrategy: {rollingUpdate: {maxUnavailable: 50%}}
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/instance: "muster"
      app.kubernetes.io/component: edge-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
        app.kubernetes.io/instance: "muster"
        app.kubernetes.io/component: edge-agent
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: Default
      tolerations: [{"operator":"Exists"}]
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/edge, operator: Exists}
                  - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: muster
          image: "muster:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [muster]
          args: ["agent","--kubelet","http://127.0.0.1:10350"]
          env:
            - {name: HOME, value: /home/muster}
            - {name: NATS_CREDS, value: /credentials/muster.creds}
            - {name: MUSTER_LOG_FORMAT, value: json}
            - {name: MUSTER_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: MUSTER_METRICS_LISTEN, value: "127.0.0.1:9465"}
          livenessProbe: {httpGet: {path: /healthz, host: 127.0.0.1, port: 9465}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, host: 127.0.0.1, port: 9465}, timeoutSeconds: 5}
          resources: {"limits":{"memory":"64Mi"},"requests":{"cpu":"5m","memory":"16Mi"}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
            - {name: home, mountPath: /home/muster}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: credentials, secret: {secretName: "muster-node-agent", defaultMode: 288}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-cluster-agent
  namespace: "muster"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: "muster"
    app.kubernetes.io/component: cluster-agent
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/instance: "muster"
      app.kubernetes.io/component: cluster-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
        app.kubernetes.io/instance: "muster"
        app.kubernetes.io/component: cluster-agent
    spec:
      serviceAccountName: muster-cluster-agent
      automountServiceAccountToken: true
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/edge, operator: DoesNotExist}
                  - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: muster
          image: "muster:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [muster]
          args: ["agent","--stats-via","direct"]
          env:
            - {name: HOME, value: /home/muster}
            - {name: NATS_CREDS, value: /credentials/muster.creds}
            - {name: MUSTER_LOG_FORMAT, value: json}
            - {name: MUSTER_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MUSTER_METRICS_LISTEN, value: "[$(POD_IP)]:9464"}
          ports: [{name: metrics, containerPort: 9464}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          resources: {"limits":{"memory":"1Gi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
            - {name: home, mountPath: /home/muster}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: credentials, secret: {secretName: "muster-cluster-agent", defaultMode: 288}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: muster-coordinator
  namespace: "muster"
  labels:
    app.kubernetes.io/name: muster
    app.kubernetes.io/instance: "muster"
    app.kubernetes.io/component: coordinator
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: muster
      app.kubernetes.io/instance: "muster"
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: muster
        app.kubernetes.io/instance: "muster"
        app.kubernetes.io/component: coordinator
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/edge, operator: DoesNotExist}
                  - {key: kubernetes.io/os, operator: NotIn, values: [windows]}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: muster
          image: "muster:0.2.0"
          imagePullPolicy: IfNotPresent
          command: [muster]
          args: ["coordinator"]
          env:
            - {name: HOME, value: /home/muster}
            - {name: NATS_CREDS, value: /credentials/muster.creds}
            - {name: MUSTER_LOG_FORMAT, value: json}
            - {name: MUSTER_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MUSTER_METRICS_LISTEN, value: "[$(POD_IP)]:9464"}
          ports: [{name: metrics, containerPort: 9464}]
          livenessProbe: {httpGet: {path: /healthz, port: metrics}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: metrics}, timeoutSeconds: 5}
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
            - {name: home, mountPath: /home/muster}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: credentials, secret: {secretName: "muster-coordinator", defaultMode: 288}}
        - {name: home, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
