# shellcheck shell=sh disable=SC2086,SC2154,SC2317
## Ends prepare.sh for a kubeadm node: the kubelet and kubeadm, swap, SELinux and the firewall.
##
## Inputs:
##   version         the version of Kubernetes, such as 1.34.3
##   package_mirror  pkgs.k8s.io or a mirror of it
##   packages        not empty if the kubelet and kubeadm come from there
##   binaries        not empty if they have been uploaded instead
##
## MUSTER_SKIP_MODULES in the environment lets a kernel pass that lacks overlay or br_netfilter.
## if install
## if packages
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
## end
## if binaries
## The preflight asks this to learn that the kubelet's unit is still to come.
lacks_kubelet() { :; }

## Installs what the kubelet's package would depend on.
install_dependencies() {
  has conntrack || add conntrack conntrack-tools
  for directory in /opt/cni/bin /usr/lib/cni /usr/libexec/cni; do [ ! -e $directory/loopback ] || return 0; done
  add containernetworking-plugins containernetworking-plugins
}

## Writes the unit that the packages would bring. An earlier attempt may have written it already.
unit_files() {
  program=$(command -v kubelet || echo /usr/local/bin/kubelet)
  ! systemctl cat kubelet 2>/dev/null | grep -q "^ExecStart=$program" || return 0
  flags='--config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf'
  files=$(printf 'EnvironmentFile=-%s\n' /var/lib/kubelet/kubeadm-flags.env /etc/default/kubelet)
  service=$(printf '%s\n' "$files" "ExecStart=$program $flags \$KUBELET_KUBEADM_ARGS \$KUBELET_EXTRA_ARGS" Restart=always RestartSec=10)
  printf '%s\n' '[Unit]' Description=kubelet Wants=network-online.target After=network-online.target StartLimitIntervalSec=0 '[Service]' "$service" '[Install]' WantedBy=multi-user.target |
    put /etc/systemd/system/kubelet.service
}

## Network add-ons install their plugins to /opt/cni/bin, and expect the usual ones there.
link_plugins() {
  mkdir -p /opt/cni/bin
  for directory in /usr/lib/cni /usr/libexec/cni; do [ ! -d $directory ] || cp -nrs $directory/. /opt/cni/bin || :; done
}
## end

install_packages() {
  resume
  install_tools
  ## if packages
  ! lacks_kubelet || install_kubelet
  ! dpkg -s kubelet kubeadm >/dev/null 2>&1 || hold
  ## end
  ## if binaries
  install_dependencies
  ## end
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
  ## if binaries
  unit_files
  ## end
}

prepare() {
  ## if install
  install_packages
  ## end
  ## if binaries
  link_plugins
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
