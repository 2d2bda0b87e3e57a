# shellcheck shell=sh disable=SC2154
# Undoes a join with kubeadm.
# Inputs: command, the reset; socket, the CRI endpoint, which may be empty.
$command ${socket:+"--cri-socket=$socket"}
