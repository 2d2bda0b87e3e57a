# shellcheck shell=sh disable=SC2154
## Prepares any host for a join: the memory cgroup, basic tools and the kernel. It may be run any
## number of times. prepare_kubelet.sh or prepare_edgecore.sh is appended, and uses its functions.
##
## Inputs:
##   install            not empty if missing packages may be installed
##   has_containerd     not empty if the runtime is containerd
##   systemd_cgroup     `true` or `false`, for containerd's SystemdCgroup
##   proxy, direct      the proxy's URL or empty, and the value of no_proxy
##   mirrors            one line of `REGISTRY URL` for each registry mirror
##   containerd_mirror  where the RHEL family gets containerd
##   pause_image        the sandbox image, or empty for containerd's default
##   reboot_status      the status with which to ask for a reboot
set -e
has() { command -v "$1" >/dev/null; }
fail() { echo "error: $*" >&2 && exit 1; }
## put PATH: writes standard input to a file, and creates its directory.
put() { mkdir -p "${1%/*}" && cat >"$1"; }
has_cni() { [ -n "$(find /etc/cni/net.d -name '*.conf' -o -name '*.conflist' -o -name '*.json' 2>/dev/null)" ]; }
## get URL PATH: downloads a file, and gives up if the transfer stalls.
get() { curl -fsSL --connect-timeout 20 --speed-time 60 --speed-limit 100 -o "$2" "$1"; }
[ -z "$proxy" ] || export http_proxy="$proxy" https_proxy="$proxy" no_proxy="$direct"

apt_get() { DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold "$@"; }
## Installs packages with apt or dnf.
# add DEBIAN_PACKAGES RPM_PACKAGES
# shellcheck disable=SC2086
add() {
  if has apt-get; then
    # apt does not wait for the lock on its lists, which a first boot's own updates hold.
    for _ in $(seq 60); do
      said=$(LC_ALL=C apt_get update 2>&1) || true
      case $said in *"Could not get lock"*) sleep 5 ;; *) break ;; esac
    done
    echo "$said"
    apt_get install --no-install-recommends --allow-change-held-packages $1
  else
    has dnf || fail "the host has neither apt nor dnf"
    dnf install -y --disableexcludes=all $2
  fi
}
## yum_repo NAME URL KEY_URL EXCLUDED_PACKAGES: adds a repository for dnf.
yum_repo() { printf '[%s]\nname=%s\nbaseurl=%s\ngpgcheck=1\ngpgkey=%s\nexclude=%s\n' "$1" "$1" "$2" "$3" "$4" | put "/etc/yum.repos.d/$1.repo"; }

## Makes sure that the memory cgroup is on. On a Raspberry Pi it edits the kernel's command line
## and exits to ask for a reboot.
memory_cgroup() {
  if grep -qsw memory /sys/fs/cgroup/cgroup.controllers || [ -e /sys/fs/cgroup/memory/tasks ]; then return; fi
  grep -q cgroup_enable=memory /proc/cmdline && fail "this kernel has no memory cgroup"
  for file in /boot/firmware/cmdline.txt /boot/cmdline.txt; do
    [ -e $file ] || continue
    grep -q cgroup_enable=memory $file || sed -i '1s/\r\?$/ cgroup_enable=memory cgroup_memory=1/' $file
    sync
    exit "$reboot_status"
  done
  fail "the memory cgroup is off; add cgroup_enable=memory to the kernel's command line"
}

## Loads the modules and sets the sysctls that pod networking needs, also for later boots.
kernel() {
  printf 'overlay\nbr_netfilter\n' | put /etc/modules-load.d/muster.conf
  modprobe -a overlay br_netfilter || true
  printf 'net.%s=1\n' ipv4.ip_forward bridge.bridge-nf-call-iptables bridge.bridge-nf-call-ip6tables | put /etc/sysctl.d/90-muster.conf
  sysctl -qep /etc/sysctl.d/90-muster.conf
}

## Prints containerd's configuration, from $before, with the settings that a node needs.
# A dump has every setting under the names of whichever version this is, but none of a plugin that is disabled.
edited_containerd_config() {
  edits='/^imports = /d; s/\(SystemdCgroup = \).*/\1'$systemd_cgroup/
  draft=$(mktemp)
  echo "$before" | sed '/^imports = /d; /^disabled_plugins/ s/["'\''][a-z0-9.]*cri["'\''],\? *//g' >"$draft"
  settings=$(containerd --config "$draft" config dump)
  rm "$draft"
  echo "$settings" | grep -q SystemdCgroup || edits="$edits; s/runc\.options\]/&\nSystemdCgroup = $systemd_cgroup/"
  [ -z "$pause_image" ] || edits="$edits; s|\(^ *sandbox\(_image\)\? = \).*|\1\"$pause_image\"|"
  [ -z "$mirrors" ] || edits="$edits; /\.registry\]/,/config_path/ s|\(config_path = \).*|\1\"/etc/containerd/certs.d\"|"
  # Debian's containerd looks in /usr/lib/cni, but network add-ons install to /opt/cni/bin.
  if [ ! -e /usr/lib/cni/loopback ] || ! has_cni; then
    edits="$edits; /bin_dir/ s|/usr/lib/cni|/opt/cni/bin|"
  fi
  echo "$settings" | sed "$edits"
}

## Succeeds if containerd's CRI plugin is running with the right cgroup driver.
containerd_is_right() {
  ctr plugins ls | grep -q '^io.containerd.grpc.v1  *cri .* ok *$' &&
    containerd config dump | grep -q "SystemdCgroup = $systemd_cgroup"
}

## Installs and configures containerd. If it refuses the new configuration, the old one is restored.
set_up_containerd() {
  [ -n "$has_containerd" ] || return 0
  if [ -n "$install" ] && ! has containerd; then
    # shellcheck disable=SC2016
    has apt-get || yum_repo containerd "$containerd_mirror"'/linux/rhel/$releasever/$basearch/stable' "$containerd_mirror/linux/rhel/gpg" ''
    add containerd containerd.io
  fi
  config=/etc/containerd/config.toml
  before=$(containerd config dump)
  after=$(edited_containerd_config)
  echo "$mirrors" | while read -r registry url && [ -n "$url" ]; do
    printf '[host."%s"]\ncapabilities = ["pull", "resolve"]\n' "$url" | put "/etc/containerd/certs.d/$registry/hosts.toml"
  done
  mkdir -p ${config%/*} && touch $config && cp -p $config $config.last
  if [ "$after" != "$(echo "$before" | sed '/^imports = /d')" ]; then
    [ -e $config.before-muster ] || cp -p $config $config.before-muster
    # It now holds what imported files have, which may be passwords.
    chmod 600 $config
    ## Keep the original `imports`, which may span several lines.
    { sed -n '/^imports *=/ { :more; /]/ !{ N; b more; }; p; }' $config.last && echo "$after"; } >$config
  fi
  [ -z "$proxy" ] || printf '[Service]\nEnvironment="HTTP_PROXY=%s" "HTTPS_PROXY=%s" "NO_PROXY=%s"\n' "$proxy" "$proxy" "$direct" |
    sed 's/%/%%/g' | put /etc/systemd/system/containerd.service.d/muster.conf
  systemctl daemon-reload
  systemctl enable containerd
  if ! systemctl restart containerd || ! containerd_is_right; then
    journalctl -u containerd -n 300 -o cat | grep -i 'failed to load plugin.*cri' | tail -n 1
    mv $config.last $config
    systemctl restart containerd
    fail "containerd's CRI did not take the new settings, so its old ones are back; check its imports and registry.mirrors"
  fi
  rm $config.last
}

memory_cgroup
if [ -n "$install" ] && ! { has curl && has iptables && has tar && has gzip && has sysctl && has pidof && has ip; }; then
  add 'ca-certificates curl gzip iproute2 iptables procps tar' 'ca-certificates /usr/bin/curl gzip iproute iptables procps-ng tar'
fi
kernel
