# shellcheck shell=sh disable=SC2154
# Undoes a join with kubeadm, and deletes only what kubeadm and the kubelet have created.
# Inputs: command, the reset; socket, the CRI endpoint, which may be empty.
mkdir -p /etc/kubernetes /var/lib/kubelet && cd -P /var/lib/kubelet || exit

# A host may have several runtimes, and the kubelet's own counts.
used=$(grep -hso 'unix://[^" ]*' kubeadm-flags.env instance-config.yaml | head -n 1)
socket=${used:-$socket}

# kubeadm stops the kubelet and removes the pods. It would also empty /etc/kubernetes, static pods
# and all, and /var/lib/kubelet, so it runs in a mount namespace that hides them.
# shellcheck disable=SC2086
unshare -m sh -c 'mount -t tmpfs none /etc/kubernetes && mount -t tmpfs none /var/lib && exec "$@"' \
  sh $command ${socket:+"--cri-socket=$socket"} || exit

# kubeadm only warns if it can't stop the kubelet, which must then keep its files.
! systemctl -q is-active kubelet || exit

(cd /etc/kubernetes && rm -f kubelet.conf bootstrap-kubelet.conf pki/ca.crt)
rm -rf config.yaml instance-config.yaml kubeadm-flags.env pki/kubelet[-.]* ./*_manager_state \
  ./*_pods_state checkpoints device-plugins/* plugins_registry/* pod-resources/*

# What a mounted volume holds is not the kubelet's. Below an unusual path, the pattern would miss one.
case $PWD in *[!A-Za-z0-9/._-]*) exit 0 ;; esac
volumes() { cut -d' ' -f2 /proc/self/mounts | grep -E "^$PWD/(pods|plugins)/"; }
volumes | sort -r | while read -r volume; do umount -l "$(printf %b "$volume")"; done
! volumes && rm -rf pods/* plugins/kubernetes.io
