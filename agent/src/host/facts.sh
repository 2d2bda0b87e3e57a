# shellcheck shell=sh disable=SC2154
# In: places, a line of HOST PORT for each to dial; socket, the runtime's if the job gives one; method, if it is known.
# Reads the host and changes nothing.

dial() {
  # shellcheck disable=SC2016
  if has bash; then timeout 5 bash -c ': </dev/tcp/$0/$1' "$1" "$2"; else timeout 5 nc -z "$1" "$2"; fi
}
if has timeout && { has bash || has nc; }; then
  printf '%s\n' "$places" | {
    while read -r host port && [ -n "$host" ]; do
      { answer=$(dial "$host" "$port" 2>&1 </dev/null); say dialled "$port $? ${answer##*: }"; } &
    done
    wait
  } &
fi

marker=$(content "$state/marker")
say marker "$marker"
[ -e "$state/lock" ] && { flock --shared --nonblock "$state/lock" true || say busy yes; }
# What is here is no longer a failed join of Muster's once it has registered, or someone has joined over it.
if [ -e "$state/ready" ]; then
  say was_member yes
elif [ -n "$marker" ]; then
  [ -n "$(find /etc/kubernetes/kubelet.conf "$edge_config" -newer "$state/status" 2>/dev/null)" ] && say was_member yes
  timeout 20 journalctl --unit=kubelet --unit=edgecore --since="@$(stat -c %Y "$state/marker")" --output=cat --quiet 2>/dev/null |
    grep -q 'Successfully registered node' && say was_member yes
fi

say_first hostname /proc/sys/kernel/hostname
say_first machine_id /etc/machine-id
say_first machine_id /var/lib/dbus/machine-id
say cpu "$(uname -m)"
say word_size "$(getconf LONG_BIT 2>/dev/null)"
say libc "$(getconf GNU_LIBC_VERSION 2>/dev/null)"
say clock "$(date +%s)"
say_first ip_forward /proc/sys/net/ipv4/ip_forward
{ read -r _ && read -r device _ && say swap "$device"; } 2>/dev/null </proc/swaps
ip -o address show scope global 2>/dev/null | while read -r _ _ _ address _; do say address "${address%/*}"; done
for folder in /var/lib /var/lib/containerd /usr/local; do
  [ -d "$folder" ] && df -Pk "$folder" | { read -r _ && read -r _ _ _ kib _ && say free "$folder $kib"; }
done
if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
  say cgroup_v2 yes
  tr ' ' '\n' </sys/fs/cgroup/cgroup.controllers | say_lines controller
else
  for controller in cpu cpuacct cpuset memory pids; do
    [ -e "/sys/fs/cgroup/$controller/tasks" ] && say controller "$controller"
  done
fi

for tool in bash flock gzip keadm kubeadm kubelet pidof setsid sha256sum systemctl tar timeout; do
  has "$tool" && say tool "$tool"
done
# These two take longer to start than all the rest.
if [ "$method" != keadm ] || [ -e /etc/kubernetes/kubelet.conf ]; then
  has kubeadm && say kubeadm_version "$(kubeadm version -o short 2>/dev/null)"
  has kubelet && say kubelet_version "$(kubelet --version 2>/dev/null | cut -d' ' -f2)"
fi
systemctl is-active kubelet edgecore 2>/dev/null | for service in kubelet edgecore; do
  read -r activity && say "$service" "$activity"
done
if pidof kubelet kube-proxy cloudcore edgecore >/dev/null 2>&1; then
  for program in kubelet kube-proxy cloudcore; do
    pidof "$program" >/dev/null 2>&1 && say running "$program"
  done
  pidof edgecore >/dev/null 2>&1 && say keadm_trace "a running edgecore"
fi
grep -qsE ':280A 0+:0000 0A ' /proc/net/tcp /proc/net/tcp6 && say running "a listener on port 10250"

# Each runtime, as its name, its socket and its cgroup driver.
docker_driver() { timeout 10 docker info --format '{{.CgroupDriver}}' 2>/dev/null; }
if [ -S /run/crio/crio.sock ]; then
  if crio config 2>/dev/null | grep -q '^ *cgroup_manager *= *"cgroupfs"'; then driver=cgroupfs; else driver=systemd; fi
  say runtime "crio /run/crio/crio.sock $driver"
fi
[ -S /run/cri-dockerd.sock ] && say runtime "cri-dockerd /run/cri-dockerd.sock $(docker_driver)"
containerd_config=
if [ -S /run/containerd/containerd.sock ]; then
  containerd_config=$(containerd config dump 2>/dev/null)
  if echo "$containerd_config" | grep -Eq '^ *(SystemdCgroup|systemd_cgroup) *= *true'; then driver=systemd; else driver=cgroupfs; fi
  say runtime "containerd /run/containerd/containerd.sock $driver"
  [ -n "$(find /etc/containerd -name '*.toml' -newer /run/containerd/containerd.sock 2>/dev/null)" ] && say containerd_stale yes
  if has ctr; then
    plugins=$(timeout 10 ctr --connect-timeout 5s plugins ls 2>&1) || say containerd_cri silent
    say containerd_cri "$(echo "$plugins" | awk '$1 ~ /grpc/ && $2 == "cri" { print $NF }')"
    say containerd_cri disabled
  fi
fi
[ -S /var/run/docker.sock ] && say runtime "docker /var/run/docker.sock $(docker_driver)"
[ -S "$socket" ] && say given_socket yes

# A runtime uses the first CNI configuration by name. Where there are both, the node uses CRI-O.
[ -S /run/crio/crio.sock ] && [ "${socket##*/}" != containerd.sock ] && containerd_config=
containerd_paths() { echo "$containerd_config" | sed -n "s/^ *$1 *= *//p" | tr -d "\"'[]" | tr ',' ' '; }
cni_folder=${containerd_config:+$(containerd_paths conf_dir | head -n 1)}
for file in "${cni_folder:-/etc/cni/net.d}"/*; do
  case $file in *.conf | *.conflist | *.json) say cni_file "$file" && content "$file" | say_lines cni_config && break ;; esac
done
cni_folders=${containerd_config:+$(containerd_paths 'bin_dirs\{0,1\}' | xargs)}
for folder in ${cni_folders:-/opt/cni/bin /usr/libexec/cni /usr/lib/cni}; do
  say cni_folder "$folder"
  for file in "$folder"/*; do [ -x "$file" ] && say cni_plugin "${file##*/}"; done
done

# A file may hold a private key too, which must stay here.
certificates() { content "$2" | sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' | say_lines "$1"; }

for path in /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/pki/ca.crt /etc/kubernetes/manifests/*; do
  [ -e "$path" ] && say kubeadm_trace "$path"
done
if [ -e /etc/kubernetes/kubelet.conf ]; then
  certificates kubeadm_ca /etc/kubernetes/pki/ca.crt
  certificates kubeadm_own /var/lib/kubelet/pki/kubelet-client-current.pem
  if grep -qsE '^serverTLSBootstrap: *true|rotate-server-certificates=true' /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env; then
    if [ -e /var/lib/kubelet/pki/kubelet-server-current.pem ]; then say serving issued; else say serving awaited; fi
  fi
fi

[ -d /etc/kubeedge ] && [ -n "$(ls -A /etc/kubeedge 2>/dev/null)" ] && say keadm_trace /etc/kubeedge
if [ -e "$edge_config" ]; then
  certificates keadm_ca "$(edge_setting edgeHub tlsCaFile)"
  certificates keadm_own "$(edge_setting edgeHub tlsCertFile)"
  say keadm_name "$(edge_setting edged hostnameOverride)"
fi

wait
# A join that started meanwhile may have left some of the above.
[ "$marker" = "$(content "$state/marker")" ] || say busy yes
true
