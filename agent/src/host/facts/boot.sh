# shellcheck shell=sh disable=SC2154
# Reports the kernel modules and mounts that every node needs, and defines helpers for the later scripts.

# say_module NAME: says if the module is missing. One that is not loaded may still be installed.
say_module() {
  if has modprobe && ! modprobe --dry-run --quiet "$1" 2>/dev/null; then
    say missing_module "$1"
  fi
}

# find_mount PATH: sets `mount` to the type and the options of the file system that the path is on, or will be on.
find_mount() {
  existing=$1
  until [ -e "$existing/" ]; do existing=${existing%/*}; done
  [ "$existing/" != "${last_looked_up:-}" ] || return 0
  last_looked_up=$existing/

  # Of several mounts at one path, the last hides the others.
  mount=$(findmnt -rn -o FSTYPE,VFS-OPTIONS -T "${existing:-/}" 2>/dev/null)
  mount=${mount##*[[:cntrl:]]}
}

# say_mount PATH: says what is wrong with that file system.
say_mount() {
  find_mount "$1"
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

  for path in /etc/kubernetes /var/lib/kubelet /var/lib/containerd; do
    say_mount "$path"
  done
  if grep -qs '^tmpfs /etc/machine-id ' /proc/self/mounts; then
    say in_memory /etc/machine-id
  fi
fi
