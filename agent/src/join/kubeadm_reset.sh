# shellcheck shell=sh disable=SC2154
# In: socket, which may be empty.
kubeadm reset --force ${socket:+"--cri-socket=$socket"}
