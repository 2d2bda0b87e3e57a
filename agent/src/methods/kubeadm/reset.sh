# shellcheck shell=sh disable=SC2154,SC2016,SC2086
# Undoes a join with kubeadm, and deletes only what kubeadm and the kubelet have created.
# Inputs: command, the reset; socket, the CRI endpoint, which may be empty.
mkdir -p /etc/kubernetes /var/lib/kubelet && cd -P /var/lib/kubelet || exit

# A host may have several runtimes, and the kubelet's own counts.
used=$(grep -hso 'unix://[^" ]*' kubeadm-flags.env instance-config.yaml | head -n 1)
socket=${used:-$socket}

# Each takes a pattern for the paths below this directory.
functions='mounts() { cut -d" " -f2 /proc/self/mounts | grep -E "^$PWD/$1"; }
  unmount() { mounts $1 | sort -r | while read -r path; do umount -l "$(printf %b "$path")"; done; }'

# kubeadm stops the kubelet and removes the pods. It would also empty two directories, static pods
# and all, so it runs in a mount namespace where they are empty already.
unshare -m sh -c "$functions"'
  unmount .; mount -t tmpfs none /etc/kubernetes && mount -t tmpfs none "$PWD" && exec "$@"
' sh $command ${socket:+"--cri-socket=$socket"} || exit

(cd /etc/kubernetes && rm -f kubelet.conf bootstrap-kubelet.conf pki/ca.crt)
rm -rf config.yaml instance-config.yaml kubeadm-flags.env pki/kubelet[-.]* ./*_manager_state \
  ./*_pods_state checkpoints device-plugins/* plugins_registry/* pod-resources/*

# What a mounted volume holds is not the kubelet's.
eval "$functions"
unmount '(pods|plugins)/'
! mounts '(pods|plugins)/' && rm -rf pods/* plugins/kubernetes.io
