# shellcheck shell=sh disable=SC2154
# Undoes a join with keadm.
# Input: arguments, as quoted words. If there are none, keadm itself does not run.

# The certificate and its key may be outside /etc/kubeedge.
certificate=$(edge_setting edgeHub tlsCertFile)
key=$(edge_setting edgeHub tlsPrivateKeyFile)

# shellcheck disable=SC2016
unmount_volumes='
  volumes() {
    cut -d" " -f2 /proc/self/mounts |
      grep -e "^$(readlink -m /var/lib/kubelet)/" -e "^$(readlink -m /var/lib/edged)/"
  }
  volumes | sort -r | while read -r volume; do umount --lazy "$(printf %b "$volume")"; done
  [ -z "$(volumes)" ]'

# keadm deletes those directories even if pods' volumes are mounted in them, and with them all that
# the volumes hold. So it runs in a mount namespace that has no volume, or not at all.
if [ -n "$arguments" ]; then
  unshare --mount --propagation private sh -c "$unmount_volumes && keadm $arguments"
fi

systemctl disable --now edgecore 2>/dev/null
pidof kubelet >/dev/null || sh -c "$unmount_volumes"
rm -f -- "$certificate" "$key" /etc/systemd/system/edgecore.service
rm -rf --one-file-system /etc/kubeedge /var/lib/kubeedge
systemctl daemon-reload
systemctl reset-failed edgecore 2>/dev/null
[ ! -e /etc/kubeedge ]
