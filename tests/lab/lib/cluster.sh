# shellcheck shell=bash
# Control planes: kubeadm's certificates and objects, with the servers as plain processes.

ETCD=http://127.0.0.1:2379

kubeconfig_of() { echo "$MUSTER_LAB/clusters/$1/admin.conf"; }

# ensure_cluster NAME: sets CLUSTER (its directory) and CLUSTER_ADDRESS.
ensure_cluster() {
  check_name "$1"
  take_turn "cluster-$1"
  CLUSTER=$MUSTER_LAB/clusters/$1
  if [[ ! -e $CLUSTER/ready ]]; then
    [[ ! -e $CLUSTER ]] || die "cluster $1 failed to start earlier; its logs are in $CLUSTER"
    mkdir "$CLUSTER"
    connect_cluster "$1"
    start_control_plane "$1"
    touch "$CLUSTER/ready"
  fi
  CLUSTER_ADDRESS=$(<"$CLUSTER/address")
}

drop_cluster() {
  check_name "$1"
  take_turn "cluster-$1"
  [[ -e /run/netns/cluster:$1 ]] || die "there is no cluster $1 to drop; main stays as long as the lab"
  CLUSTER=$MUSTER_LAB/clusters/$1
  CLUSTER_ADDRESS=$(<"$CLUSTER/address")
  wait_until 30 kill_servers "$1" || die "the servers of cluster $1 did not stop"
  unplug "cluster:$1" "${CLUSTER_ADDRESS##*.}"
  rm -rf "$CLUSTER"
}

# delete_earlier_nodes ADDRESS: deletes the Nodes that removed hosts have left with an address that is being reused.
# A cluster that does not answer is skipped, since it may be stopped or about to be dropped.
delete_earlier_nodes() {
  local marker=$MUSTER_LAB/addresses/used-$1 ready node CLUSTER CLUSTER_ADDRESS
  if [[ ! -e $marker ]]; then
    touch "$marker"
    return
  fi

  for ready in "$MUSTER_LAB"/clusters/*/ready; do
    CLUSTER=${ready%/*}
    CLUSTER_ADDRESS=$(cat "$CLUSTER/address") || continue
    [[ $(api_get /api/v1/nodes) == *"\"$1\""* ]] || continue
    cluster_kubectl get nodes -o 'jsonpath={range .items[*]}{.metadata.name} {.status.addresses[*].address} {"\n"}{end}' |
      grep -F " $1 " | cut -d' ' -f1 |
      while read -r node; do cluster_kubectl delete node "$node" --wait=false >/dev/null; done || true
  done 2>/dev/null
}

# Succeeds once none is left. Only a cluster's servers run in its network namespace.
kill_servers() {
  local servers
  mapfile -t servers < <(ip netns pids "cluster:$1")
  ((${#servers[@]})) || return 0
  kill -KILL "${servers[@]}" 2>/dev/null
  return 1
}

# Only main shares the lab's own network namespace: cloudcore listens on every address it has.
connect_cluster() {
  local octet=1
  if [[ $1 == main ]]; then
    ln -s /proc/1/ns/net "$CLUSTER/net"
  else
    octet=$(claim_octet "cluster $1")
    plug_in "cluster:$1" "$octet"
    ln -s "/run/netns/cluster:$1" "$CLUSTER/net"
  fi
  CLUSTER_ADDRESS=$SUBNET.$octet
  echo "$CLUSTER_ADDRESS" >"$CLUSTER/address"
}

# start_server NAME CMD...
# shellcheck disable=SC2016
start_server() {
  start_daemon "$CLUSTER/$1.log" nsenter --net="$CLUSTER/net" env --chdir="$CLUSTER" \
    sh -c 'echo $$ >"$0.pid" && exec "$@"' "$@"
}

cluster_kubectl() { kubectl --kubeconfig "$CLUSTER/super-admin.conf" "$@"; }

# api_get PATH: much cheaper to poll than kubectl.
api_get() {
  curl --disable --silent --fail --max-time 5 --cacert "$CLUSTER/pki/ca.crt" --cert "$CLUSTER/super-admin.pem" \
    "https://$CLUSTER_ADDRESS:6443$1"
}

api_has() { [[ $(api_get "$1") == *"$2"* ]]; }

# kubeadm_config CLUSTER_NAME CERTIFICATES_DIRECTORY
kubeadm_config() {
  cat <<END
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
clusterName: "$1"
certificatesDir: "$2"
kubernetesVersion: $(kubeadm version -o short)
encryptionAlgorithm: ECDSA-P256
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: $CLUSTER_ADDRESS
nodeRegistration:
  name: control-plane
  criSocket: unix:///run/containerd/containerd.sock
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
serverTLSBootstrap: true
# Hosts see the machine's swap.
failSwapOn: false
END
}

kubeadm_phase() {
  kubeadm init phase "$@" >>"$CLUSTER/kubeadm.log" 2>&1 || die_with_log "$CLUSTER/kubeadm.log" "kubeadm $1 failed"
}

start_control_plane() {
  local name=$1 admin=$CLUSTER/super-admin.conf
  kubeadm_config "$name" "$CLUSTER/pki" >"$CLUSTER/kubeadm.yaml"
  kubeadm_phase certs all --config "$CLUSTER/kubeadm.yaml"
  kubeadm_phase kubeconfig all --config "$CLUSTER/kubeadm.yaml" --kubeconfig-dir "$CLUSTER"
  awk '/client-(certificate|key)-data:/ { print $2 }' "$admin" | base64 -d >"$CLUSTER/super-admin.pem"

  start_etcd
  start_api_server
  start_controllers

  cluster_kubectl create -f "$LAB_SOURCE/manifests/admin-bindings.yaml" >/dev/null
  # A joining host takes the certificates directory from the stored configuration.
  kubeadm_config "$name" /etc/kubernetes/pki >"$CLUSTER/kubeadm-stored.yaml"
  kubeadm_phase upload-config all --config "$CLUSTER/kubeadm-stored.yaml" --kubeconfig "$admin"
  kubeadm_phase bootstrap-token --config "$CLUSTER/kubeadm.yaml" --kubeconfig "$admin" --skip-token-print
  wait_until 120 api_has /api/v1/namespaces/kube-public/configmaps/cluster-info jws-kubeconfig- ||
    die_with_log "$CLUSTER/kube-controller-manager.log" "the controllers of cluster $name did not start"
}

start_etcd() {
  start_server etcd "$MUSTER_LAB/parts/etcd/etcd" --data-dir=etcd --unsafe-no-fsync \
    --listen-client-urls=$ETCD --advertise-client-urls=$ETCD --listen-peer-urls=http://127.0.0.1:2380 \
    --election-timeout=500
}

start_api_server() {
  start_server kube-apiserver "$MUSTER_LAB/parts/kubernetes/kube-apiserver" \
    --advertise-address="$CLUSTER_ADDRESS" \
    --allow-privileged \
    --authorization-mode=Node,RBAC \
    --client-ca-file=pki/ca.crt \
    --enable-admission-plugins=NodeRestriction \
    --enable-bootstrap-token-auth \
    --etcd-servers=$ETCD \
    --kubelet-client-certificate=pki/apiserver-kubelet-client.crt \
    --kubelet-client-key=pki/apiserver-kubelet-client.key \
    --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname \
    --service-account-issuer=https://kubernetes.default.svc.cluster.local \
    --service-account-key-file=pki/sa.pub \
    --service-account-signing-key-file=pki/sa.key \
    --service-cluster-ip-range=10.96.0.0/12 \
    --tls-cert-file=pki/apiserver.crt \
    --tls-private-key-file=pki/apiserver.key
  wait_until 120 api_has /readyz ok || die_with_log "$CLUSTER/kube-apiserver.log" "the API server did not start"
}

# switch_api_server CLUSTER stop|start
switch_api_server() {
  [[ -e $MUSTER_LAB/clusters/$1 ]] || die "there is no cluster $1"
  ensure_cluster "$1"
  case $2 in
    stop) kill -KILL "$(<"$CLUSTER/kube-apiserver.pid")" ;;
    start) api_has /readyz ok || start_api_server ;;
    *) usage ;;
  esac
}

start_controllers() {
  local shared=(--kubeconfig=super-admin.conf --leader-elect=false --secure-port=0)
  start_server kube-scheduler "$MUSTER_LAB/parts/kubernetes/kube-scheduler" "${shared[@]}"
  # At the default 20 requests a second, signing tokens and certificates would slow down a large join.
  start_server kube-controller-manager "$MUSTER_LAB/parts/kubernetes/kube-controller-manager" "${shared[@]}" \
    --cluster-signing-cert-file=pki/ca.crt \
    --cluster-signing-key-file=pki/ca.key \
    --controllers='*,bootstrapsigner,tokencleaner' \
    --flex-volume-plugin-dir="$CLUSTER/volume-plugins" \
    --kube-api-burst=1000 \
    --kube-api-qps=500 \
    --root-ca-file=pki/ca.crt \
    --service-account-private-key-file=pki/sa.key
}
