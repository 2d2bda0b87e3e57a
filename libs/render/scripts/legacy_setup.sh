#!/bin/bash
# shellcheck disable=SC2154
## Installs and starts CRI-O and the kubelet on a CentOS 7 worker for OpenShift 4.1 or 4.2.
## It is run again after a failure, so every step must be safe to repeat.
##
## Inputs:
##   name             the host name
##   cloud            the cloud provider, or empty
##   crio_rpm         the URL of CRI-O's package
##   hyperkube_image  the image that holds hyperkube
##   keep_selinux     not empty to leave SELinux alone
##   keep_firewalld   not empty to leave firewalld alone
set -xeuo pipefail

# With SELinux enforcing, the container below may not write to /usr/bin.
[[ $keep_selinux ]] || setenforce 0 || true

systemctl daemon-reload
systemctl restart systemd-modules-load.service
sysctl --system

# On AWS the Node must have the instance's private DNS name.
# Elsewhere, cloud-init's own setting may not last.
[[ $cloud == aws ]] || hostnamectl set-hostname "$name"

if [[ -z $keep_firewalld ]]; then
  if systemctl is-active firewalld; then systemctl stop firewalld; fi
  systemctl mask firewalld
fi

packages=(
  NetworkManager authconfig bash-completion bind-utils biosdevname bridge-utils bzip2 ceph-common chrony
  cloud-utils-growpart container-storage-setup containernetworking-plugins coreutils cryptsetup
  device-mapper-multipath dnsmasq dracut-network e2fsprogs glusterfs-fuse gzip iptables-services irqbalance
  iscsi-initiator-utils kernel less logrotate lvm2 mdadm microcode_ctl nano net-tools nfs-utils nmap-ncat
  openssh-clients openssh-server passwd podman policycoreutils-python rsync runc selinux-policy-targeted
  setools-console sg3_utils shadow-utils skopeo sssd strace sudo systemd tar tmux vim-minimal xfsprogs xz
)
[[ $cloud != vsphere ]] || packages+=(open-vm-tools)
# yum fails on a package that an earlier try installed from its URL.
rpm -q cri-o || yum install -y "$crio_rpm"
yum install -y "${packages[@]}"
[[ $cloud != vsphere ]] || systemctl enable --now vmtoolsd.service

# hyperkube is published only in an image. A running program can be replaced, but not written to.
podman run -v /usr/bin:/host/usr/bin "$hyperkube_image" cp /usr/bin/hyperkube /host/usr/bin/hyperkube.new
mv -f /usr/bin/hyperkube.new /usr/bin/hyperkube

systemctl enable --now crio
systemctl enable --now kubelet
