//! Settings that reach kubeadm, the kubelet and the Node.
