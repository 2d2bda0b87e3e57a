# Stand-ins for the objects of KubeEdge's Helm chart that Muster reads. cloudcore itself runs
# as a plain process, so the Deployment selects a node that does not exist.
apiVersion: v1
kind: Namespace
metadata:
  name: kubeedge
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: cloudcore
  namespace: kubeedge
  labels: {k8s-app: kubeedge, kubeedge: cloudcore}
data:
  cloudcore.yaml: |
    apiVersion: cloudcore.config.kubeedge.io/v1alpha2
    kind: CloudCore
    modules:
      cloudHub:
        advertiseAddress:
        - @ADDRESS@
        dnsNames:
        -
        nodeLimit: 1000
        https:
          enable: true
          port: 10002
        websocket:
          enable: true
          port: 10000
      cloudStream:
        enable: true
        streamPort: 10003
        tunnelPort: 10004
---
apiVersion: v1
kind: Service
metadata:
  name: cloudcore
  namespace: kubeedge
  labels: {k8s-app: kubeedge, kubeedge: cloudcore}
spec:
  type: ClusterIP
  selector: {k8s-app: kubeedge, kubeedge: cloudcore}
  ports:
    - {name: cloudhub, port: 10000}
    - {name: cloudhub-quic, port: 10001, protocol: UDP}
    - {name: cloudhub-https, port: 10002}
    - {name: cloudstream, port: 10003}
    - {name: tunnelport, port: 10004}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cloudcore
  namespace: kubeedge
  labels: {k8s-app: kubeedge, kubeedge: cloudcore}
spec:
  selector:
    matchLabels: {k8s-app: kubeedge, kubeedge: cloudcore}
  template:
    metadata:
      labels: {k8s-app: kubeedge, kubeedge: cloudcore}
    spec:
      hostNetwork: true
      nodeSelector: {lab.invalid/no-such-node: "true"}
      containers:
        - name: cloudcore
          image: kubeedge/cloudcore:@VERSION@
