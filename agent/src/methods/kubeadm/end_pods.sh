# shellcheck shell=sh disable=SC2154
# Ends the pods' processes that are left. kubeadm only warns if it can't, as with a broken CNI plugin.
case $socket in
  */containerd.sock)
    has ctr || exit 0
    for task in $(ctr -a "${socket#unix://}" -n k8s.io tasks ls -q); do
      ctr -a "${socket#unix://}" -n k8s.io tasks rm --force "$task"
    done
    ;;
esac
