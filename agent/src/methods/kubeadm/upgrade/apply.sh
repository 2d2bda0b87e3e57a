# shellcheck shell=sh disable=SC2154
# Upgrades a worker, in the order of the Kubernetes manual.
# Inputs: installer, kubeadm and instance_file, which are paths; patch, a JSON merge patch with the
# node's own kubelet settings; instance, which may be empty; ignored, names of kubeadm's checks.
upgrade_node() {
  "$kubeadm" upgrade node --patches="$staged" ${ignored:+"--ignore-preflight-errors=$ignored"}
}

sh "$installer" install-kubeadm

mkdir -p "$staged"
(umask 077 && printf '%s\n' "$patch" >"$staged/kubeletconfiguration+merge.json")
if ! upgrade_node; then
  # kubeadm moves the CRI socket from an annotation of the Node to this file, and needs one of them.
  # A rollback deletes the file, and can't put the annotation back.
  if [ -z "$instance" ] || [ -e "$instance_file" ]; then exit 1; fi
  printf '%s\n' "$instance" >"$instance_file"
  upgrade_node
fi

sh "$installer" install-kubelet
systemctl daemon-reload
systemctl restart kubelet
