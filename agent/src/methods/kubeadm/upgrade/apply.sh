# shellcheck shell=sh disable=SC2154
# Upgrades a worker, in the order of the Kubernetes manual.
# Inputs: installer and kubeadm, which are paths; patch, a JSON merge patch with the node's own
# kubelet settings; ignored, names of kubeadm's checks.
sh "$installer" install-kubeadm

mkdir -p "$staged"
(umask 077 && printf '%s\n' "$patch" >"$staged/kubeletconfiguration+merge.json")
"$kubeadm" upgrade node --patches="$staged" ${ignored:+"--ignore-preflight-errors=$ignored"}

sh "$installer" install-kubelet
systemctl daemon-reload
systemctl restart kubelet
