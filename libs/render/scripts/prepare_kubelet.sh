# shellcheck shell=sh disable=SC2154
## Continues prepare.sh for a kubeadm node: the kubelet and kubeadm, containerd, swap, SELinux and
## the firewall.
##
## Inputs:
##   version         the version of Kubernetes, such as 1.34.3
##   package_mirror  pkgs.k8s.io or a mirror of it
repository=$package_mirror/core:/stable:/v${version%.*}
if [ -n "$install" ] && ! { has kubeadm && [ "$(kubelet --version 2>/dev/null)" = "Kubernetes v$version" ]; }; then
  if has apt-get; then
    mkdir -p /etc/apt/keyrings
    get "$repository/deb/Release.key" /etc/apt/keyrings/kubernetes.asc
    echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository/deb/ /" | put /etc/apt/sources.list.d/kubernetes.list
  else
    yum_repo kubernetes "$repository/rpm/" "$repository/rpm/repodata/repomd.xml.key" 'kubelet kubeadm'
  fi
  add "--allow-downgrades kubelet=$version-* kubeadm=$version-* conntrack" "kubelet-$version kubeadm-$version conntrack-tools"
  ! has apt-mark || apt-mark hold kubelet kubeadm
fi
set_up_containerd

# A kubelet refuses swap by default, and its containers need what SELinux and firewalld withhold.
swapoff -a || true
[ ! -e /etc/fstab ] || sed -i '/^[^#].*\sswap\s/ s/^/#/' /etc/fstab
systemctl -q disable dphys-swapfile 2>/dev/null || true
printf '[Unit]\nAfter=swap.target\n[Service]\nExecStartPre=-/sbin/swapoff -a\n' | put /etc/systemd/system/kubelet.service.d/muster.conf
systemctl daemon-reload
if [ -e /etc/selinux/config ]; then
  setenforce 0 || true
  sed -i 's/^SELINUX=enforcing/SELINUX=permissive/' /etc/selinux/config
fi
if systemctl -q is-active firewalld; then firewall-cmd --permanent --add-port=10250/tcp && firewall-cmd --reload; fi
