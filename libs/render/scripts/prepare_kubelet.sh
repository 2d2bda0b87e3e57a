# shellcheck shell=sh disable=SC2086,SC2154
## Ends prepare.sh for a kubeadm node: the kubelet and kubeadm, swap, SELinux and the firewall.
##
## Inputs:
##   version         the version of Kubernetes, such as 1.34.3
##   package_mirror  pkgs.k8s.io or a mirror of it
##
## MUSTER_SKIP_MODULES in the environment lets a kernel pass that lacks overlay or br_netfilter.
## if install
minor=${version%.*}
lacks_kubelet() {
  [ "$(kubelet --version)" != "Kubernetes v$version" ] ||
    ! kubeadm version -o short | grep -qF v$minor. ||
    unfinished kube
}

install_kubelet() {
  base=$package_mirror/core:/stable:/v
  if has apt-get; then
    ## All minor versions share one key, but only those that get releases serve its renewed copy.
    apt_repo kubernetes $base$minor/deb/ / "$(for n in $(seq 0 20); do echo ${base}1.$((${minor#1.} + n))/deb/Release.key; done)"
  else
    dnf_repo kubernetes $base$minor/rpm/ $base$minor/rpm/repodata/repomd.xml.key 'kubelet kubeadm'
  fi
  add "--allow-downgrades --allow-change-held-packages kubelet=$version-* kubeadm=$version-* $(has conntrack || echo conntrack)" "kubelet-$version kubeadm-$version conntrack-tools"
  save_repo
}

## Unlike apt-get, apt-mark does not wait for dpkg's lock.
hold() { apt_get check || :; apt-mark hold kubelet kubeadm; }

install_packages() {
  resume
  install_tools
  ! lacks_kubelet || install_kubelet
  ! dpkg -s kubelet kubeadm >/dev/null 2>&1 || hold
  ## if has_containerd
  ! lacks_containerd || install_containerd
  ## end
  ## Without the version, the package would be that of a newer kernel than the one that runs.
  [ "$MUSTER_SKIP_MODULES" ] || has_modules || add "linux-modules-extra-$(uname -r)" "kernel-modules-extra-$(uname -r)"
}
## end

## A kubelet refuses swap by default, and its containers need what SELinux withholds.
node_files() {
  edit /etc/fstab '/^\s*[^#[:space:]]\S*\s+\S+\s+swap\b/ s/^/#/'
  edit /etc/selinux/config 's/^SELINUX=enforcing/SELINUX=permissive/'
  printf '[Service]\nExecStartPre=-/sbin/swapoff -a' | put /etc/systemd/system/kubelet.service.d/muster.conf
}

prepare() {
  ## if install
  install_packages
  ## end
  set_up_kernel
  [ "$MUSTER_SKIP_MODULES" ] || has_modules || fail "the kernel cannot load overlay and br_netfilter"
  ## if has_containerd
  set_up_containerd
  ## end
  node_files
  ## Swap units and zram-generator start through this target, unless they are enabled otherwise.
  systemctl mask swap.target
  for unit in dphys-swapfile zramswap zram-config $(cd /etc/systemd/system && echo *.swap); do systemctl -q disable $unit 2>/dev/null || :; done
  swapoff -a || :
  setenforce 0 || :
  systemctl enable kubelet
  ## A reload would drop the rules that were not made permanent.
  systemctl -q is-active firewalld || return 0
  for when in '' --permanent; do firewall-cmd $when --add-port=10250/tcp --add-port=10256/tcp --add-port=30000-32767/tcp --add-port=30000-32767/udp; done
}
