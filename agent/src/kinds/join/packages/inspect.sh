# shellcheck shell=sh disable=SC1091,SC2086,SC2154,SC2317
# Reports what the preparation script would do, by running its functions with their effects
# replaced. It writes only to that script's temporary directory, which is removed at the end.
#
# Inputs:
#   functions  the preparation script without its last step, with its own inputs already quoted
#   simulate   not empty to read the repositories and simulate the installation
#   lines      how many of the simulation's last lines to report
eval "$functions"
set +e
trap 'exit 1' HUP INT PIPE TERM

manager=
if has apt-get; then manager=apt; elif has dnf; then manager=dnf; fi

put() {
  [ "$(cat)" != "$(content $1)" ] || return 0
  echo $1 >>$work/changed
  if [ -s $1 ]; then say replaces $1; else say creates $1; fi
}
resume() { :; }
hold() { say holds yes; }
save_repo() { :; }
modprobe() { command modprobe --dry-run "$@" 2>/dev/null; }
ctr() { timeout 10 ctr "$@" 2>/dev/null; }

say manager "$manager"
say system "$(. /etc/os-release && echo "$PRETTY_NAME")"
[ -w /usr/bin ] || say read_only yes
[ -e /etc/ssl/certs/ca-certificates.crt ] || say lacks_certificates yes
dpkg -l 2>/dev/null | awk '/^.[HUFWt]/ { print $2 }' | say_lines unfinished

# say_program NAME VERSION: reports a program that a package is to replace.
say_program() { ! has $1 || say program "$1 $(command -v $1) ${2#v}"; }

# say_unit NAME: reports a service that can't be enabled, unless a package is to bring it.
say_unit() {
  case $(systemctl show $1 -p LoadState) in
    *=masked) say masked $1 ;;
    *=not-found) lacks_$1 || say lacks_unit $1 ;;
  esac
}

# The kubelet's package brings kubernetes-cni, which writes over plugins that no package owns.
say_plugins_in_the_way() {
  if dpkg -s kubernetes-cni >/dev/null 2>&1 || rpm -q kubernetes-cni >/dev/null 2>&1; then return; fi
  for plugin in bandwidth bridge dhcp dummy firewall host-device host-local ipvlan loopback macvlan \
    portmap ptp sbr static tap tuning vlan vrf; do
    if [ -f /opt/cni/bin/$plugin ] && [ ! -L /opt/cni/bin/$plugin ]; then say plugin $plugin; fi
  done
}

(
  add() { if [ "$manager" = dnf ]; then say packages "$2"; else say packages "${1#--no-upgrade }"; fi; }
  install_kubelet() {
    say installs_kubelet yes
    say_program kubelet "$(kubelet --version 2>/dev/null | cut -d' ' -f2)"
    say_program kubeadm "$(kubeadm version -o short 2>/dev/null)"
    say_plugins_in_the_way
    for file in /etc/apt/keyrings/muster-kubernetes.asc /etc/yum.repos.d/muster-kubernetes.repo; do
      [ ! -e $file ] || say own_kubelet yes
    done
  }
  install_containerd() {
    say installs_containerd yes
    found=$(containerd -v 2>/dev/null | cut -d' ' -f3)
    suits "$found" || say_program containerd "$found"
    [ ! -s $config ] || say replaces $config
    echo "$mirrors" | while read -r registry mirror; do
      file=/etc/containerd/certs.d/$registry/hosts.toml
      [ ! -s $file ] || grep -qF "\"$mirror\"]" $file || say replaces $file
    done
  }
  install_packages
)

if ! has_memcg; then
  if ! grep -q cgroup_enable=memory /proc/cmdline && cmdline_files; then
    say reboots yes
  else
    say lacks_memory_cgroup yes
  fi
fi
kernel_files
node_files

if has containerd_files; then
  if ! lacks_containerd; then
    : >$work/last
    (set -e; containerd_files) 2>$work/errors
    # A condition around the subshell would turn its `set -e` off.
    # shellcheck disable=SC2181
    [ $? = 0 ] || tail -n 1 $work/errors | say_lines containerd_error
  fi
  if has containerd && { lacks_containerd || ! is_up_to_date; }; then
    say restarts_containerd yes
    containerd config dump 2>/dev/null | grep -q '\.registry\.mirrors\.' && say inline_mirrors yes
    for namespace in $(ctr namespaces ls -q); do
      ctr -n "$namespace" tasks ls | awk -v namespace="$namespace" \
        '$NF == "RUNNING" || $NF == "PAUSED" { print "container=" namespace "/" $1 }'
    done
  fi
  say_unit containerd
fi

if has lacks_kubelet; then
  say_unit kubelet
  [ "$(getenforce 2>/dev/null)" != Enforcing ] || say selinux yes
  ! systemctl -q is-active firewalld || say firewalld yes
  ! ufw status 2>/dev/null | grep -qx 'Status: active' || say ufw yes
fi

[ -n "$simulate" ] && [ -n "$manager" ] || exit 0

# apt's hooks would update the host's own caches and stamps.
mkdir -p $work/cache/archives/partial
printf '#clear %s;\n' APT::Update::Pre-Invoke APT::Update::Post-Invoke APT::Update::Post-Invoke-Success \
  AptCli::Hooks >$work/apt.conf
options="$options -c $work/apt.conf -o APT::Get::Simulate=1 -o Dir::Cache=$work/cache -o Dir::Log=$work"
options="$options -o Acquire::Retries=1 -o Acquire::http::Timeout=20 -o Acquire::https::Timeout=20"

# dnf has no simulation, but it resolves everything before it asks.
dnf() {
  for argument; do
    shift
    [ "$argument" = -y ] || set -- "$@" "$argument"
  done
  command dnf "$@" --assumeno --setopt=cachedir=$work/cache --setopt=logdir=$work 2>&1 | tee $work/dnf
  grep -q 'Operation aborted\|Nothing to do' $work/dnf
}

(set -e; install_packages) >$work/output 2>&1 </dev/null
say status $?
tail -n "$lines" $work/output | cut -c 1-2000 | say_lines output

chosen=$(sed -n 's/^Inst \([^ ]*\) [^(]*(\([^ ]*\) .*/\1=\2/p' $work/output | sort -u)
for package in $chosen; do
  say chosen $package
  case $package in
    containerd=* | containerd.io=*) suits ${package#*=} || say unsuitable $package ;;
  esac
done

# A partial mirror lists files that it does not have. Other answers may be due to settings of the
# package manager that curl lacks.
{
  [ -z "$chosen" ] || apt-get $options download --print-uris $chosen 2>/dev/null | cut -d"'" -f2
  sed -n 's/^gpgkey=//p' $sources/muster-*.repo 2>/dev/null
} | grep '^https\?://[^@]*$' | while read -r url; do
  case $(curl -gsIL -m 5 -o /dev/null -w '%{http_code}' "$url" 2>/dev/null) in
    404) say absent "$url" ;;
    000) break ;;
  esac
done
