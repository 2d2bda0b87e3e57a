# shellcheck shell=sh disable=SC2154
# Removes the pods' containers that are left. kubeadm only warns if it can't, as when CNI is broken.
case $socket in
  */containerd.sock)
    has ctr || exit 0
    export CONTAINERD_ADDRESS="${socket#unix://}" CONTAINERD_NAMESPACE=k8s.io
    # Only CRI sets this label, so containers that were made by hand stay.
    for container in $(ctr containers ls -q 'labels."io.cri-containerd.kind"'); do
      ctr tasks rm --force "$container" 2>/dev/null
      ctr containers rm "$container"
    done
    ;;
esac
