# shellcheck shell=sh disable=SC2154
# Reports the kernel modules and mounts that a node needs, and what the next boot will change.

# say_module NAME: says if the module is missing. One that is not loaded may still be installed.
say_module() {
  if has modprobe && ! modprobe --dry-run --quiet "$1" 2>/dev/null; then
    say missing_module "$1"
  fi
}

# say_mount PATH: says what is wrong with the file system that the path is on, or will be on.
say_mount() {
  existing=$1
  until [ -e "${existing:-/}" ]; do existing=${existing%/*}; done
  mount=$(findmnt -rn -o FSTYPE,VFS-OPTIONS -T "${existing:-/}" 2>/dev/null | tail -n 1)
  case $mount in *' ro,'* | *' ro') say read_only "$1" ;; esac
  case $1 in
    # Images can be pulled again after a reboot.
    /var/lib/containerd) case $mount in *,noexec*) say no_exec "$1" ;; esac ;;
    *) case $mount in 'tmpfs '* | 'ramfs '*) say in_memory "$1" ;; esac ;;
  esac
}

say_first boot /proc/sys/kernel/random/boot_id

# Only a join, which has addresses to try, needs these.
if [ -n "$addresses" ]; then
  grep -qw overlay /proc/filesystems || say_module overlay
  [ -d /proc/sys/net/bridge ] || say_module br_netfilter
  if [ -e /sys/module/br_netfilter/initstate ] &&
    ! grep -qsrx br_netfilter /etc/modules /etc/modules-load.d /usr/lib/modules-load.d; then
    say loses_br_netfilter yes
  fi

  for path in /etc/kubernetes /var/lib/kubelet /var/lib/containerd; do
    say_mount "$path"
  done
  if grep -qs '^tmpfs /etc/machine-id ' /proc/self/mounts; then
    say in_memory /etc/machine-id
  fi
  say_first static_hostname /etc/hostname

  if awk '$1 !~ /^#/ && $3 == "swap" && $4 !~ /noauto/ { found = 1 } END { exit !found }' /etc/fstab 2>/dev/null; then
    say swap_at_boot /etc/fstab
  fi
  for file in /etc/systemd/system/*.wants/*.swap /etc/systemd/system/*.wants/dphys-swapfile.service \
    /etc/systemd/system/*.wants/zramswap.service; do
    [ -e "$file" ] && say swap_at_boot "$file"
  done

  # systemd reads these in the order of their names, and the last value counts.
  last=$(grep -sHE '^[[:space:]]*net[./]ipv4[./]ip_forward[[:space:]]*=' /etc/sysctl.d/*.conf | tail -n 1)
  case $last in *=0 | *'= 0') say forwarding_off_at_boot "${last%%:*}" ;; esac
fi
