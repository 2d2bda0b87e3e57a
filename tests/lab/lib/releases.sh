# shellcheck shell=bash
# The versions of Kubernetes that nodes are upgraded from and to. releases/build publishes them.

# release_of VERSION: prints the directory of a version, which has the layout of dl.k8s.io/release/VERSION.
release_of() {
  local root
  root=$(part releases)/release
  [[ -d $root/v${1#v} ]] || die "the lab has no Kubernetes $1; choose from $(cd "$root" && echo *)"
  echo "$root/v${1#v}"
}

# write_kubernetes_release DIRECTORY VERSION
write_kubernetes_release() {
  local release
  release=$(release_of "$2")
  mkdir -p "$1"
  cp -r --reflink=auto --remove-destination "$release" "$1/"
}

# install_kubernetes_binaries VERSION: copies kubeadm and kubelet to a host that has not booted.
install_kubernetes_binaries() {
  local release
  release=$(release_of "$1")
  install "$release"/bin/linux/*/kube{adm,let} "$HOST/root/usr/bin/"
}

# install_kubernetes_packages VERSION: installs and holds the packages, as the Kubernetes manual describes.
# The host must not have booted.
install_kubernetes_packages() {
  local root=$HOST/root version=${1#v} keyring=/etc/apt/keyrings/kubernetes-apt-keyring.gpg path repository
  release_of "$1" >/dev/null
  path=packages/core:/stable:/v${version%.*}/deb
  repository=$(part releases)/$path
  ensure_mirror

  cp "$repository"/kube{adm,let}_"$version"-*.deb "$root/tmp/"
  chroot "$root" sh -ec 'dpkg --install /tmp/*.deb; rm /tmp/*.deb; apt-mark hold kubeadm kubelet' >"$HOST/install.log" 2>&1 ||
    die_with_log "$HOST/install.log" "could not install Kubernetes on host $HOST_NAME"

  gpg --no-options --dearmor <"$repository/Release.key" | install -D -m 644 /dev/stdin "$root$keyring"
  rm -f "$root"/etc/apt/sources.list{,.d/*}
  echo "deb [signed-by=$keyring] $MIRROR/kubernetes/$path/ /" >"$root/etc/apt/sources.list.d/kubernetes.list"
}
