# shellcheck shell=sh disable=SC2154
# Joins the host with kubeadm.
# Inputs: configuration, a JoinConfiguration; discovery, a kubeconfig that it may name;
# flag, which is empty or one more word for kubeadm.
set -e

# It holds the token. printf is a builtin, so the token is in no process's arguments.
(umask 077 && printf '%s\n' "$configuration" >/run/muster/join.yaml)
[ -z "$discovery" ] || printf '%s\n' "$discovery" >/run/muster/discovery.yaml

# kubeadm removes this when it fails, but not when it is stopped. With it, the kubelet would go on.
trap 'rm -f /etc/kubernetes/bootstrap-kubelet.conf' TERM

systemctl enable kubelet >/dev/null 2>&1 || true
kubeadm join --config=/run/muster/join.yaml ${flag:+"$flag"}
