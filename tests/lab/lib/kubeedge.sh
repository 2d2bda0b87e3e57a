# shellcheck shell=bash
# A cluster's KubeEdge cloud side, and hosts that are ready for `keadm join`.

# ensure_kubeedge CLUSTER [--stand-in]
ensure_kubeedge() {
  local kind=stand-in running
  case ${2:-} in
    '') [[ -z ${MUSTER_KUBEEDGE_DIR:-} ]] || kind=real ;;
    --stand-in) ;;
    *) usage ;;
  esac
  ensure_cluster "$1"
  if [[ -e $CLUSTER/kubeedge-ready ]]; then
    running=$(<"$CLUSTER/kubeedge-ready")
    [[ $running == stand-in || $kind == real ]] || die "cluster $1 already has the real cloudcore"
    return
  fi

  render_manifest "$LAB_SOURCE/manifests/cloudcore-chart.yaml" | cluster_kubectl apply -f - >/dev/null
  if [[ $kind == real ]]; then start_real_cloudcore; else start_cloudcore_stand_in; fi
  wait_until 120 cloudcore_is_up || die_with_log "$CLUSTER/cloudcore.log" "cloudcore did not start"
  echo $kind >"$CLUSTER/kubeedge-ready"
}

render_manifest() {
  local text
  text=$(<"$1")
  text=${text//@ADDRESS@/$CLUSTER_ADDRESS}
  text=${text//@VERSION@/$KUBEEDGE_VERSION}
  echo "${text//@DIRECTORY@/"$CLUSTER"}"
}

start_real_cloudcore() {
  local programs
  programs=$(real_kubeedge)
  cluster_kubectl apply --server-side -f "$programs/crds" >/dev/null
  # `kubectl wait` fails at once on a CRD that has no conditions yet.
  wait_until 120 cluster_kubectl wait --for=condition=Established --all customresourcedefinitions >/dev/null ||
    die "KubeEdge's CRDs were not established"
  render_manifest "$LAB_SOURCE/manifests/cloudcore-config.yaml" >"$CLUSTER/cloudcore.yaml"
  start_server cloudcore "$programs/cloudcore" --config cloudcore.yaml
}

start_cloudcore_stand_in() {
  start_server cloudcore python3 -B "$LAB_SOURCE/stand-ins/cloudcore" "$CLUSTER" "$CLUSTER_ADDRESS"
}

cloudcore_is_up() {
  local listening port
  listening=$(nsenter --net="$CLUSTER/net" ss --listening --tcp --numeric)
  for port in 10000 10002 10004; do
    [[ $listening == *":$port "* ]] || return 1
  done
  api_has /api/v1/namespaces/kubeedge/secrets/tokensecret tokendata
}

add_edge_host() {
  local image=$MUSTER_LAB/edge-image${MUSTER_KUBEEDGE_DIR:+-real}.tar
  exclusively "$MUSTER_LAB/locks/edge-image" ensure_edge_image "$image"
  add_host "$1" >/dev/null
  (run_on_host "$1" ctr --namespace k8s.io images import -) <"$image" >/dev/null
  echo "$SUBNET.$(<"$HOST/octet")"
}

ensure_edge_image() { [[ -e $1 ]] || write_edge_image "$1"; }
