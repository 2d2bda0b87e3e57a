# shellcheck shell=sh disable=SC2154
# Reports what kubeadm and its kubelet have on the host.
# Input: method, which is empty if the job's is not known.
say_tools kubeadm kubelet

# These two take longer to start than all the other facts together.
if [ "${method:-kubeadm}" = kubeadm ] || [ -e /etc/kubernetes/kubelet.conf ]; then
  has kubeadm && say version "kubeadm $(kubeadm version -o short 2>/dev/null)"
  has kubelet && say version "kubelet $(kubelet --version 2>/dev/null | cut -d' ' -f2)"
fi

# The kernel is slow to list its sockets, and a join with keadm does not need the kubelet's port.
# In these tables, 280A is port 10250 and 0A is the state LISTEN.
if [ "$method" != keadm ] && grep -qsE ':280A 0+:0000 0A ' /proc/net/tcp /proc/net/tcp6; then
  say kubelet_port_in_use yes
fi

for path in /etc/kubernetes/kubelet.conf /etc/kubernetes/bootstrap-kubelet.conf \
  /etc/kubernetes/pki/ca.crt /var/lib/kubelet/pki/kubelet-client-current.pem \
  /etc/kubernetes/manifests/kube-apiserver.yaml /etc/kubernetes/manifests/etcd.yaml; do
  [ -e "$path" ] && say kubeadm_trace "$path"
done
for path in /etc/kubernetes/manifests/*; do
  [ -e "$path" ] && say static_pod "$path"
done
for name in config.yaml instance-config.yaml kubeadm-flags.env; do
  [ -s "/var/lib/kubelet/$name" ] && say kubeadm_overwrites "/var/lib/kubelet/$name"
done

if [ -e /etc/kubernetes/kubelet.conf ]; then
  say_certificates kubeadm_ca /etc/kubernetes/pki/ca.crt
  say_certificates kubeadm_own /var/lib/kubelet/pki/kubelet-client-current.pem
  say kubeadm_service "$(systemctl is-active kubelet 2>/dev/null)"

  if grep -qsE '^serverTLSBootstrap: *true|rotate-server-certificates=true' \
    /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env; then
    if [ -e /var/lib/kubelet/pki/kubelet-server-current.pem ]; then
      say kubeadm_serving issued
    else
      say kubeadm_serving awaited
    fi
  fi
fi

# What a kubelet needs, and what the next boot will change about that. Only a join has addresses to try.
if [ -n "$addresses" ] && [ "$method" != keadm ]; then
  [ -d /proc/sys/net/bridge ] || say_module br_netfilter
  if [ -e /sys/module/br_netfilter/initstate ] &&
    ! grep -qsrx br_netfilter /etc/modules /etc/modules-load.d /usr/lib/modules-load.d; then
    say loses_br_netfilter yes
  fi
  say_first static_hostname /etc/hostname

  if awk '$1 !~ /^#/ && $3 == "swap" && $4 !~ /noauto/ { found = 1 } END { exit !found }' /etc/fstab 2>/dev/null; then
    say swap_at_boot /etc/fstab
  fi
  for file in /etc/systemd/system/*.wants/*.swap /etc/systemd/system/*.wants/dphys-swapfile.service \
    /etc/systemd/system/*.wants/zramswap.service; do
    [ -e "$file" ] && say swap_at_boot "$file"
  done

  # systemd reads these in the order of their names, and the last value counts.
  last=$(grep -sHE '^[[:space:]]*net[./]ipv4[./]ip_forward[[:space:]]*=' /etc/sysctl.d/*.conf | tail -n 1)
  case $last in *=0 | *'= 0') say forwarding_off_at_boot "${last%%:*}" ;; esac
fi
