# shellcheck shell=sh disable=SC2154
# Prints the counters from which a kubelet calculates its node's usage. It needs no privileges.
# Input: root, which is put before every path. It is empty except in tests.
cgroups=$root/sys/fs/cgroup

# say_fields PREFIX FILE NAME...: says the named lines of a file of "NAME VALUE" lines.
say_fields() {
  prefix=$1 file=$2
  shift 2
  [ -r "$file" ] || return 0
  while read -r name value; do
    case " $* " in *" $name "*) say "$prefix$name" "$value" ;; esac
  done <"$file"
}

say_first machine_id "$root/etc/machine-id"
say_first uptime "$root/proc/uptime"
if [ -e "$cgroups/cgroup.controllers" ]; then
  pod_cgroups=$cgroups
  say_fields cpu_ "$cgroups/cpu.stat" usage_usec
  # Only the root of a cgroup namespace has this file.
  say_first memory_usage "$cgroups/memory.current"
  say_fields memory_ "$cgroups/memory.stat" anon file inactive_file
else
  pod_cgroups=$cgroups/memory
  say_first cpu_usage_nsec "$cgroups/cpuacct/cpuacct.usage"
  say_first memory_usage "$cgroups/memory/memory.usage_in_bytes"
  say_fields memory_ "$cgroups/memory/memory.stat" total_inactive_file
fi

# A pod's cgroup is in kubepods, or in that of its QoS class. The names depend on the cgroup driver.
for kubepods in "$pod_cgroups/kubepods" "$pod_cgroups/kubepods.slice"; do
  [ -d "$kubepods" ] || continue
  pods=0
  for pod in "$kubepods"/pod* "$kubepods"/*/pod* "$kubepods"/*-pod* "$kubepods"/*/*-pod*; do
    [ ! -d "$pod" ] || pods=$((pods + 1))
  done
  say pods "$pods"
done

# The kubelet reports the file system that holds its root directory.
directory=$(sed -n 's/.*--root-dir[= ]\([^ "]*\).*/\1/p; s/^ *rootDirectory: *"\{0,1\}\([^ "]*\).*/\1/p' \
  "$root/etc/default/kubelet" "$root/etc/sysconfig/kubelet" "$root/var/lib/kubelet/kubeadm-flags.env" \
  "$root/etc/kubeedge/config/edgecore.yaml" 2>/dev/null)
for directory in $directory /var/lib/edged /var/lib/kubelet; do
  [ -d "$root$directory" ] || continue
  say disk "$(stat -f -c '%S %b %f %a' "$root$directory")"
  break
done
