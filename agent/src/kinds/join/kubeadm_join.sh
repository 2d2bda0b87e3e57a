# shellcheck shell=sh disable=SC2154
# In: configuration. It holds the token, which printf, as a builtin, keeps off every process's arguments.
set -e
(umask 077 && printf '%s\n' "$configuration" >/run/muster/join.yaml)
systemctl enable kubelet >/dev/null 2>&1 || true
kubeadm join --config=/run/muster/join.yaml
