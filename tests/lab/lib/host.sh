# shellcheck shell=bash
# Hosts: a disk, a place on the network, and power. libexec/boot-host is the firmware, or
# libexec/boot-guest for a QEMU guest.

HOST_DISK_SIZE=8g
# With these, root on a host would change the machine's kernel, clock or devices.
WITHHELD_CAPABILITIES=-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read
# Gives the commands of `lab on` a clean environment.
AS_ROOT_LOGIN=(/usr/bin/env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin HOME=/root USER=root
  ${TERM:+"TERM=$TERM"})

# select_host NAME: sets HOST (its directory) and HOST_NAME.
select_host() {
  check_name "$1"
  HOST_NAME=$1
  HOST=$MUSTER_LAB/hosts/$1
}

require_host() { [[ -d $HOST ]] || die "there is no host $HOST_NAME"; }

is_guest() { grep -qsx guest "$HOST/system"; }

# Prints the name of the part that the host's disk starts from.
root_part() {
  case $(<"$HOST/system") in
    debian12) echo host-root ;;
    *) echo "$(<"$HOST/system")-root" ;;
  esac
}

add_host() {
  local kind=full os='' vm='' user_data='' place='' kubernetes='' form=binaries system octet address
  select_host "$1"
  shift
  while (($#)); do
    case $1 in
      --light | --bare) kind=${1#--} ;;
      --os) os=${2:-}; shift || usage; [[ $os == debian1[123] ]] || die "--os is debian11, debian12 or debian13, not '$os'" ;;
      --vm) vm=yes ;;
      --user-data) user_data=${2:-}; shift || usage; [[ -r $user_data ]] || die "cannot read '$user_data'" ;;
      --at) place=${2:-}; shift || usage ;;
      --kubernetes) kubernetes=${2:-}; shift || usage ;;
      --packages) form=packages ;;
      *) usage ;;
    esac
    shift
  done
  [[ $kind != light || -z $user_data ]] || die "a light host does not run cloud-init"
  [[ $kind == full || -z $kubernetes ]] || die "--kubernetes does not work with --light or --bare"
  [[ $form == binaries || $kubernetes ]] || die "--packages needs --kubernetes VERSION"
  system=${os:-debian12}
  if [[ $vm ]]; then
    [[ ${os:-debian13} == debian13 ]] || die "a QEMU guest runs only Debian 13"
    [[ $kind != light && -z $place ]] || die "--vm does not work with --light or --at"
    part qemu >/dev/null
    system=guest
  fi

  take_turn "host-$HOST_NAME"
  [[ ! -e $HOST ]] || die "host $HOST_NAME already exists"
  mkdir "$HOST"
  trap remove_host EXIT
  echo "$kind" >"$HOST/kind"
  echo "$system" >"$HOST/system"
  octet=$(claim_octet "host $HOST_NAME")
  echo "$octet" >"$HOST/octet"
  if [[ $place ]]; then
    address=$SITE_SUBNET.${place#*:}
    plug_into_site "$HOST_NAME" "${place%:*}" "${place#*:}"
  else
    address=$SUBNET.$octet
    delete_earlier_nodes "$address"
    if is_guest; then plug_in_guest "$octet"; else plug_in "$HOST_NAME" "$octet"; fi
  fi
  make_disk
  [[ $kind != bare ]] || strip_host
  [[ -z $kubernetes ]] || "install_kubernetes_$form" "$kubernetes"
  give_identity "$octet" "$address"
  configure_pod_network "$octet"
  shorten_shutdown
  seed_cloud_init "$user_data"
  if is_guest; then make_guest_image "$octet"; else copy_kernel_config; fi
  power_on
  trap - EXIT
  echo "$address"
}

# In memory, so that a kubelet's eviction and image collection ignore how full the machine's disk is.
make_disk() {
  local disk=$HOST/disk base
  base=$(part "$(root_part)")
  mkdir "$disk" "$HOST/root"
  mount -t tmpfs -o size=$HOST_DISK_SIZE,mode=755 disk "$disk"
  mkdir "$disk"/{changes,work,containerd}
  mount -t overlay root "$HOST/root" -o "lowerdir=$base/root,upperdir=$disk/changes,workdir=$disk/work"
}

# For a host that has not booted. Debian 13's systemctl would warn that /proc is not mounted.
systemctl_on_disk() { SYSTEMD_LOG_LEVEL=err chroot "$HOST/root" systemctl --quiet "$@"; }

give_identity() {
  local octet=$1 root=$HOST/root machine_id type key
  echo "$HOST_NAME" >"$root/etc/hostname"
  printf '127.0.0.1 localhost\n::1 localhost\n%s %s\n' "$2" "$HOST_NAME" >"$root/etc/hosts"
  machine_id=$(</proc/sys/kernel/random/uuid)
  echo "${machine_id//-/}" >"$root/etc/machine-id"
  install -d -m 700 "$root/root/.ssh"
  install -m 600 "$MUSTER_LAB/id.pub" "$root/root/.ssh/authorized_keys"

  ssh-keygen -q -t ed25519 -N '' -C "$HOST_NAME" -f "$root/etc/ssh/ssh_host_ed25519_key"
  read -r type key _ <"$root/etc/ssh/ssh_host_ed25519_key.pub"
  exclusively "$MUSTER_LAB/locks/known_hosts" set_known_host "$octet" "$type $key"
}

# set_known_host OCTET [KEY]: replaces the file in one step, as tests read it at any time.
set_known_host() {
  local file=$MUSTER_LAB/known_hosts ipv4=$SUBNET.$1 ipv6=$SUBNET6:$1 key=${2:-}
  {
    awk -v ipv4="$ipv4" -v ipv6="$ipv6" '$1 != ipv4 && $1 != ipv6' "$file"
    [[ -z $key ]] || printf '%s %s\n' "$ipv4" "$key" "$ipv6" "$key"
  } >"$file.new"
  mv "$file.new" "$file"
}

configure_pod_network() {
  mkdir -p "$HOST/root/etc/cni/net.d"
  cat >"$HOST/root/etc/cni/net.d/10-pods.conflist" <<END
{
  "name": "pods",
  "cniVersion": "1.0.0",
  "plugins": [{
    "type": "ptp",
    "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.244.$1.0/24"}]], "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}
END
}

# Unlike the real pause image, the stand-in ignores SIGTERM. Each reboot of a node would wait 90 s for it.
shorten_shutdown() {
  install -D -m 644 /dev/stdin "$HOST/root/usr/lib/systemd/system/cri-containerd-.scope.d/lab.conf" <<'END'
[Scope]
TimeoutStopSec=2
END
}

# kubeadm's preflight fails without it, and most kernels have no /proc/config.gz.
copy_kernel_config() {
  local release file
  release=$(</proc/sys/kernel/osrelease)
  for file in "/boot/config-$release" "/lib/modules/$release"/{config,build/.config}; do
    [[ -r $file ]] || continue
    install -D -m 644 "$file" "$HOST/root/boot/config-$release"
    return
  done
}

seed_cloud_init() {
  local user_data=$1 seed=$HOST/root/var/lib/cloud/seed/nocloud
  if [[ $user_data ]]; then
    install -D -m 600 "$user_data" "$seed/user-data"
    printf 'instance-id: "%s"\nlocal-hostname: "%s"\n' "$HOST_NAME" "$HOST_NAME" >"$seed/meta-data"
  else
    touch "$HOST/root/etc/cloud/cloud-init.disabled"
  fi
}

is_powered() { is_held "$HOST/alive"; }
is_off() { ! is_powered; }

# Looks from the outside, so that sshd's log holds only the tests' connections.
has_booted() {
  local init
  init=/proc/$(init_pid) || return
  if is_guest; then
    [[ -s $HOST/ready ]]
  elif [[ $(<"$HOST/kind") == light ]]; then
    grep -qsE ':[0-9A-F]{4} 0+:0000 0A ' "$init/net/tcp"
  else
    [[ -e $init/root/run/lab-ready ]]
  fi
}

has_booted_or_died() { has_booted || is_off; }

power_on() {
  local seconds=120
  if is_guest; then seconds=$GUEST_BOOT_SECONDS; fi
  rm -f "$HOST"/{init.pid,power-cut,ready}
  {
    flock 8
    start_daemon "$HOST/console.log" "$LAB_SOURCE/libexec/power-host" "$HOST_NAME"
  } 8>"$HOST/alive"
  wait_until "$seconds" has_booted_or_died || true
  has_booted && return
  if is_powered; then (run_on_host "$HOST_NAME" journalctl --boot --lines 30 --no-pager) >&2 || true; fi
  die_with_log "$HOST/console.log" "host $HOST_NAME did not boot"
}

# Prints the id of the host's first process. Between two boots there is none.
init_pid() { grep -s . "$HOST/init.pid"; }

# Succeeds once the host is off. It is repeated, because the host may be between two boots.
kill_host() {
  local pid
  is_powered || return 0
  if pid=$(init_pid); then kill -KILL "$pid" 2>/dev/null || true; fi
  thaw_cgroups "$MUSTER_LAB" "$HOST_NAME"
  is_off
}

power_off() {
  touch "$HOST/power-cut"
  wait_until 60 kill_host || die "host $HOST_NAME did not stop"
  wait_until 10 remove_cgroups "$MUSTER_LAB" "$HOST_NAME" || die "the cgroups of host $HOST_NAME are busy"
}

remove_host() {
  local octet
  power_off
  if [[ -s $HOST/octet ]]; then
    octet=$(<"$HOST/octet")
    exclusively "$MUSTER_LAB/locks/known_hosts" set_known_host "$octet"
    unplug "$HOST_NAME" "$octet"
  fi
  umount --lazy --quiet "$HOST/root" "$HOST/disk" 2>/dev/null || true
  rm -rf --one-file-system "$HOST"
}

drop_host() {
  select_host "$1"
  take_turn "host-$1"
  require_host
  remove_host
}

reboot_host() {
  select_host "$1"
  take_turn "host-$1"
  require_host
  power_off
  power_on
}

# run_on_host NAME CMD...: replaces this process.
run_on_host() {
  local pid
  select_host "$1"
  require_host
  is_powered || die "host $1 is off"
  if is_guest; then run_on_guest "${@:2}"; fi
  # Early in a boot, the first process still has the machine's root directory.
  if ! pid=$(init_pid) || [[ ! /proc/$pid/root -ef $HOST/root ]]; then die "host $1 is rebooting"; fi
  exec nsenter --target "$pid" --mount --pid --net --uts --ipc --cgroup --root --wd \
    "${AS_ROOT_LOGIN[@]}" setpriv --bounding-set="$WITHHELD_CAPABILITIES" -- "${@:2}" 7>&-
}
