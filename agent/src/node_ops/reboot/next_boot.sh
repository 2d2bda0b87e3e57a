# shellcheck shell=sh disable=SC2154
# Says what works now, and would not after a reboot.
# Input: service.

# A unit that is not enabled still starts if another unit or a socket pulls it in.
for unit in "$service" containerd crio cri-docker ssh sshd muster-agent; do
  systemctl show "$unit.service" --property=Id,ActiveState,UnitFileState,WantedBy,RequiredBy,TriggeredBy |
    awk -F= '
      { value[$1] = $2 }
      END {
        is_pulled_in = (value["WantedBy"] value["RequiredBy"] value["TriggeredBy"]) != ""
        enabled = value["UnitFileState"]
        is_lost = enabled == "enabled-runtime" || enabled == "masked" || (enabled == "disabled" && !is_pulled_in)
        if (value["ActiveState"] == "active" && is_lost) print "disabled=" value["Id"]
      }'
done | sort -u

if [ "$service" = kubelet ] && [ "$(content /proc/swaps | wc -l)" -le 1 ] &&
  ! grep -qsE 'failSwapOn: *false|fail-swap-on=false' /var/lib/kubelet/config.yaml \
    /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet /etc/sysconfig/kubelet; then
  awk '$1 !~ /^#/ && $3 == "swap" && $4 !~ /noauto/ { print "swap=" $1 }' /etc/fstab 2>/dev/null || true
fi
