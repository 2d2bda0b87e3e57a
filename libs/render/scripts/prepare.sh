# shellcheck shell=sh disable=SC1091,SC2015,SC2086,SC2154
## The functions that prepare any host for a join. The other prepare_*.sh files are appended, and
## the last of them defines `prepare`, which may be run any number of times.
##
## The preflight of `--install` calls some of these functions to see what they would do. So the
## functions named *_files change the host only through `put`, and `install_packages` only through
## the functions that agent/src/kinds/join/packages/inspect.sh replaces.
##
## Inputs:
##   install        not empty if missing packages may be installed
##   proxy, direct  the proxy's URL or empty, and the value of no_proxy
##   reboot_status  the status with which to ask for a reboot
set -e
export LC_ALL=C
## if proxy
export http_proxy="$proxy" https_proxy="$proxy" no_proxy="$direct"
## end
## apt's own user has to read the files here. /tmp may be too small for its lists.
work=$(mktemp -d /var/tmp/muster.XXXXXX); chmod 755 $work; trap 'rm -rf $work' EXIT

has() { command -v $1 >/dev/null; }
fail() { echo "error: $*" >&2 && exit 1; }
has_cni() { find /etc/cni/net.d | grep -Eq '\.(conf|conflist|json)$'; }

## back_up PATH: copies a file that has content. It never overwrites an earlier copy.
back_up() {
  old=$1.before-muster
  [ ! -e $old ] || old=$old.$(date +%s)
  [ ! -s $1 ] || cp -p $1 $old
}

## put PATH [MODE]: replaces a file with standard input in one step, unless they are the same.
put() {
  new=$(cat)
  [ "$new" != "$(cat $1 2>/dev/null)" ] || return 0
  mkdir -p ${1%/*}
  back_up $1
  temp=$(mktemp $1.XXX)
  printf '%s\n' "$new" >$temp
  chmod ${2:-644} $temp
  sync $temp
  mv $temp $1
  echo $1 >>$work/changed
}

## edit PATH SCRIPT: changes a file with sed, if it exists.
edit() { [ ! -e $1 ] || sed -E "$2" $1 | put $1 "$(stat -Lc %a $1)"; }

## Succeeds if the memory cgroup is on.
has_memcg() { grep -qsw memory /sys/fs/cgroup/cgroup.controllers || [ -e /sys/fs/cgroup/memory/tasks ]; }

## Turns the memory cgroup on in a Raspberry Pi's kernel command line. Fails on any other host.
cmdline_files() {
  for file in /boot/firmware/cmdline.txt /boot/cmdline.txt; do
    [ -e $file ] || continue
    edit $file '/cgroup_enable=memory/b; 1s/\r?$/ cgroup_enable=memory cgroup_memory=1/'
    return
  done
  false
}

## Loads the modules. Without modprobe, it is enough that the kernel has what they provide.
has_modules() { modprobe -a overlay br_netfilter || { grep -qw overlay /proc/filesystems && [ -e /proc/sys/net/bridge ]; }; }

## The sysctls' file sorts last, so that it wins over a hardened image's 99-sysctl.conf at boot.
kernel_files() {
  printf 'overlay\nbr_netfilter' | put /etc/modules-load.d/muster.conf
  printf 'net.%s=1\n' ipv4.ip_forward bridge.bridge-nf-call-iptables bridge.bridge-nf-call-ip6tables | put /etc/sysctl.d/zz-muster.conf
}

## Sets the kernel up for pods, also for later boots. It may exit to ask for a reboot.
set_up_kernel() {
  if ! has_memcg; then
    ! grep -q cgroup_enable=memory /proc/cmdline && cmdline_files ||
      fail "the memory cgroup is off; boot a kernel that has it, with cgroup_enable=memory"
    sync
    exit $reboot_status
  fi
  kernel_files
  has_modules || :
  sysctl -qep /etc/sysctl.d/zz-muster.conf
}
