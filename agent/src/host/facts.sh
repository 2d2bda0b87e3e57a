# shellcheck shell=sh disable=SC2154
# Reads the host and changes nothing.

marker=$(content "$state/marker")
say marker "$marker"
[ -e "$state/ready" ] && say was_ready yes
[ -e "$state/lock" ] && { flock --shared --nonblock "$state/lock" true || say busy yes; }

say hostname "$(uname -n)"
say machine_id "$(content /etc/machine-id)"
say machine_id "$(content /var/lib/dbus/machine-id)"
say cpu "$(uname -m)"
say word_size "$(getconf LONG_BIT 2>/dev/null)"
ip -o address show scope global 2>/dev/null | sed -n 's|.* inet6\{0,1\} \([^/ ]*\).*|\1|p' | say_lines address
for tool in bash flock gzip kubeadm kubelet pidof setsid sha256sum sudo systemctl tar timeout; do
  has "$tool" && say tool "$tool"
done
has kubeadm && say kubeadm_version "$(kubeadm version -o short 2>/dev/null)"
for service in kubelet edgecore; do
  say "$service" "$(systemctl is-active "$service" 2>/dev/null)"
done

# Each runtime, as its name, its socket and its cgroup driver.
docker_driver() { timeout 10 docker info --format '{{.CgroupDriver}}' 2>/dev/null; }
if [ -S /run/crio/crio.sock ]; then
  if crio config 2>/dev/null | grep -q '^ *cgroup_manager *= *"cgroupfs"'; then driver=cgroupfs; else driver=systemd; fi
  say runtime "crio /run/crio/crio.sock $driver"
fi
[ -S /run/cri-dockerd.sock ] && say runtime "cri-dockerd /run/cri-dockerd.sock $(docker_driver)"
if [ -S /run/containerd/containerd.sock ]; then
  if containerd config dump 2>/dev/null | grep -Eq '^ *(SystemdCgroup|systemd_cgroup) *= *true'; then driver=systemd; else driver=cgroupfs; fi
  say runtime "containerd /run/containerd/containerd.sock $driver"
fi
[ -S /var/run/docker.sock ] && say runtime "docker /var/run/docker.sock $(docker_driver)"

# A file may hold a private key too, which must stay here.
certificates() { content "$2" | sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' | say_lines "$1"; }

for path in /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf /etc/kubernetes/pki/ca.crt /etc/kubernetes/manifests/*; do
  [ -e "$path" ] && say kubeadm_trace "$path"
done
if [ -e /etc/kubernetes/kubelet.conf ]; then
  certificates kubeadm_ca /etc/kubernetes/pki/ca.crt
  certificates kubeadm_own /var/lib/kubelet/pki/kubelet-client-current.pem
fi

[ -n "$(ls -A /etc/kubeedge 2>/dev/null)" ] && say keadm_trace /etc/kubeedge
pidof edgecore >/dev/null 2>&1 && say keadm_trace "a running edgecore"
if [ -e "$edge_config" ]; then
  certificates keadm_ca "$(edge_setting edgeHub tlsCaFile)"
  certificates keadm_own "$(edge_setting edgeHub tlsCertFile)"
  say keadm_name "$(edge_setting edged hostnameOverride)"
fi

# A join that started meanwhile may have left some of the above.
[ "$marker" = "$(content "$state/marker")" ] || say busy yes
true
