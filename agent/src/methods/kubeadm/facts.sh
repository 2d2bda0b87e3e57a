# shellcheck shell=sh disable=SC2154
# Reports what kubeadm and its kubelet have on the host.
# Input: method, which is empty if the job's is not known.
say_tools kubeadm kubelet

# These two take longer to start than all the other facts together.
if [ "${method:-kubeadm}" = kubeadm ] || [ -e /etc/kubernetes/kubelet.conf ]; then
  has kubeadm && say version "kubeadm $(kubeadm version -o short 2>/dev/null)"
  has kubelet && say version "kubelet $(kubelet --version 2>/dev/null | cut -d' ' -f2)"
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
