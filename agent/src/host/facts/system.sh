# shellcheck shell=sh disable=SC2154
# Reports the machine and its operating system, and defines helpers for the join methods' scripts.

# say_tools PROGRAM...: says those that are installed.
say_tools() {
  for tool; do
    if has "$tool"; then say tool "$tool"; fi
  done
}

# say_running PROGRAM...: says those that are running. Mostly none is, which one call shows.
say_running() {
  pidof "$@" >/dev/null 2>&1 || return 0
  for program; do
    if pidof "$program" >/dev/null 2>&1; then say running "$program"; fi
  done
}

# say_certificates KEY FILE: leaves out the private key that the file may also hold.
say_certificates() {
  content "$2" | sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' | say_lines "$1"
}

say_first hostname /proc/sys/kernel/hostname
say cpu "$(uname -m)"
say word_size "$(getconf LONG_BIT 2>/dev/null)"
say libc "$(getconf GNU_LIBC_VERSION 2>/dev/null)"
say clock "$(date +%s)"

say_first ip_forward /proc/sys/net/ipv4/ip_forward
ip -o address show 2>/dev/null | while read -r _ interface family address details; do
  case $details in *'scope global'*) say address "${address%/*}" ;; esac
  case $interface:$family in cni0:inet | kube-bridge:inet) say pod_bridge "$interface $address" ;; esac
done

# The first line of /proc/swaps is a header.
{ read -r _ && read -r device _ && say swap "$device"; } 2>/dev/null </proc/swaps
stat -f -c 'free=%n %S %b %a %c %d' /var/lib /var/lib/containerd /var/lib/kubelet /usr/local 2>/dev/null

if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  say cgroup_v2 yes
  read -r controllers </sys/fs/cgroup/cgroup.controllers
  for controller in $controllers; do say controller "$controller"; done
else
  for controller in cpu cpuacct cpuset memory pids; do
    [ -e "/sys/fs/cgroup/$controller/tasks" ] && say controller "$controller"
  done
fi

say_tools flock setsid systemctl timeout
say_running kubelet kube-proxy

say_first kernel /proc/sys/kernel/osrelease
