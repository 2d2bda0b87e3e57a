# shellcheck shell=sh disable=SC2154
# In: arguments, for keadm, as quoted words.
# The certificate and its key may have been put outside /etc/kubeedge.
certificate=$(edge_setting edgeHub tlsCertFile)
key=$(edge_setting edgeHub tlsPrivateKeyFile)

# shellcheck disable=SC2016
unmount_volumes='
  volumes() { cut -d" " -f2 /proc/self/mounts | grep -e "^$(readlink -m /var/lib/kubelet)/" -e "^$(readlink -m /var/lib/edged)/"; }
  volumes | sort -r | while read -r volume; do umount --lazy "$(printf %b "$volume")"; done
  [ -z "$(volumes)" ]'
# keadm deletes those folders with pods' volumes still mounted in them, and so all that the volumes hold.
# It runs where none is mounted and none can appear, or not at all.
[ -z "$arguments" ] || unshare --mount --propagation private sh -c "$unmount_volumes && keadm $arguments"

systemctl disable --now edgecore 2>/dev/null
pidof kubelet >/dev/null || sh -c "$unmount_volumes"
rm -f -- "$certificate" "$key" /etc/systemd/system/edgecore.service
rm -rf --one-file-system /etc/kubeedge /var/lib/kubeedge
systemctl daemon-reload
systemctl reset-failed edgecore 2>/dev/null
[ ! -e /etc/kubeedge ]
