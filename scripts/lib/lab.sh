# shellcheck shell=bash
# The programs and root filesystems that tests/lab needs.

KUBERNETES_VERSION=1.34.3
KUBERNETES_PROGRAMS=(kube-apiserver kube-controller-manager kube-scheduler kubeadm kubectl kubelet)
# The versions that nodes are upgraded from, and the programs that an upgrade replaces.
OLDER_KUBERNETES_VERSIONS=(1.33.4 1.34.0)
NODE_PROGRAMS=(kubeadm kubectl kubelet)
ETCD_RELEASE=v3.5.16
PROMETHEUS_VERSION=2.53.3
HELM_VERSION=4.2.0

set_up_lab() {
  [[ $(uname -s) == Linux ]] || die "the lab needs Linux"
  ((EUID == 0)) || die "the lab needs root"
  need_commands ip:iproute2 nft:nftables tmux:tmux unshare:util-linux curl:curl openssl:openssl \
    python3:python3 ssh-keygen:openssh-client socat:socat rsync:rsync tinyproxy:tinyproxy-bin

  build_once etcd "$ETCD_RELEASE" build_etcd
  publish "$PART" "$CACHE/lab/etcd"

  build_once prometheus "$PROMETHEUS_VERSION" build_prometheus
  publish "$PART/prometheus" "$CACHE/bin/prometheus"
  publish "$PART/promtool" "$CACHE/bin/promtool"

  build_once helm "$HELM_VERSION" build_helm
  publish "$PART/helm" "$CACHE/bin/helm"

  build_once kubernetes "$KUBERNETES_VERSION ${KUBERNETES_PROGRAMS[*]}" build_kubernetes
  publish "$PART" "$CACHE/lab/kubernetes"

  set_up_releases
  build_once dnf bookworm build_dnf
  publish "$PART" "$CACHE/lab/dnf"

  set_up_root host-root build_debian12_root
  set_up_root debian13-root build_debian13_root
}

set_up_vm() {
  [[ $(uname -m) == x86_64 ]] || die "the lab's QEMU guest needs an x86-64 machine"
  set_up_lab
  need_commands mkfs.ext4:e2fsprogs

  build_once qemu trixie build_qemu
  publish "$PART" "$CACHE/lab/qemu"

  set_up_root guest-root build_guest_root
}

set_up_debian11() {
  set_up_lab
  set_up_root debian11-root build_debian11_root
}

set_up_releases() {
  local files
  files=$(recipe_of releases host-root/{sign-repositories,files/usr/lib/systemd/system/kubelet.service})
  build_once releases "$KUBERNETES_VERSION ${OLDER_KUBERNETES_VERSIONS[*]} $files" build_releases
  publish "$PART" "$CACHE/lab/releases"
  remove_outdated_parts releases "$PART"
}

# set_up_root NAME BUILDER
set_up_root() {
  build_once "$1" "$KUBERNETES_VERSION $(recipe_of host-root libexec/pack-image)" "$2"
  publish "$PART" "$CACHE/lab/$1"
  remove_outdated_parts "$1" "$PART"
}

build_etcd() {
  unpack_from_trixie etcd-server usr/bin/etcd "$1" ||
    unpack_from_github etcd-io/etcd "$ETCD_RELEASE" etcd "$1"
}

build_prometheus() {
  local base=https://github.com/prometheus/prometheus/releases/download/v$PROMETHEUS_VERSION name
  unpack_from_trixie prometheus usr/bin/prometheus "$1" && unpack_from_trixie promtool usr/bin/promtool "$1" && return
  name=prometheus-$PROMETHEUS_VERSION.$(go_platform)
  download_verified "$base/$name.tar.gz" "$base/sha256sums.txt" "$SCRATCH/$name.tar.gz"
  tar -C "$1" --strip-components 1 -xzf "$SCRATCH/$name.tar.gz" "$name"/prom{etheus,tool}
}

build_helm() {
  local platform url
  if install_from_conda "$SCRATCH/helm" kubernetes-helm="$HELM_VERSION"; then
    install -m 755 "$SCRATCH/helm/bin/helm" "$1/"
    return
  fi
  platform=$(go_platform)
  url=https://get.helm.sh/helm-v$HELM_VERSION-$platform.tar.gz
  download_verified "$url" "$url.sha256sum" "$SCRATCH/helm.tar.gz"
  tar -C "$1" --strip-components 1 -xzf "$SCRATCH/helm.tar.gz" "$platform/helm"
}

build_kubernetes() { get_kubernetes "$KUBERNETES_VERSION" "$1" "${KUBERNETES_PROGRAMS[@]}"; }

# get_kubernetes VERSION DIRECTORY PROGRAM...
get_kubernetes() {
  local version=$1 directory=$2 prefix=$SCRATCH/kubernetes-$1 program platform url
  if install_from_conda "$prefix" kubernetes-{server,node,client}="$version"; then
    for program in "${@:3}"; do
      install -m 755 "$prefix/bin/$program" "$directory/"
    done
    return
  fi
  platform=$(go_platform)
  for program in "${@:3}"; do
    url=https://dl.k8s.io/release/v$version/bin/${platform/-//}/$program
    download_verified "$url" "$url.sha256" "$directory/$program"
    chmod +x "$directory/$program"
  done
}

build_releases() {
  local version directories=()
  need_commands gpg:gpg gpg-agent:gpg-agent dpkg-deb:dpkg
  for version in "${OLDER_KUBERNETES_VERSIONS[@]}"; do
    mkdir "$SCRATCH/$version"
    get_kubernetes "$version" "$SCRATCH/$version" "${NODE_PROGRAMS[@]}"
    directories+=("$SCRATCH/$version")
  done
  "$REPO/tests/lab/releases/build" "$1" "${directories[@]}" "$CACHE/lab/kubernetes"
}

# QEMU is only extracted: installing it could remove another version's packages from the machine.
build_qemu() { extract_packages trixie qemu-system-x86 "$1/root"; }

# Debian's dnf and the tools that build a repository for it, which a test unpacks on a Debian 12 host.
build_dnf() { extract_packages bookworm createrepo-c,dnf,rpm "$1/root"; }

# extract_packages SUITE PACKAGE,... DIRECTORY: extracts Debian packages and their dependencies.
extract_packages() {
  local suite=$1 packages=$2 directory=$3 mirror
  need_bootstrap_tools
  mirror=$(debian_mirror)
  mmdebstrap --quiet --variant=extract --include="$packages" "$suite" "$directory" ${mirror:+"$mirror"}
}

need_bootstrap_tools() {
  need_commands mmdebstrap:mmdebstrap gpg:gpg gpg-agent:gpg-agent
  [[ -e /usr/share/keyrings/debian-archive-keyring.gpg ]] || install_packages debian-archive-keyring
}

# recipe_of PATH...: prints the checksums of the files at these paths in tests/lab, as a RECIPE for build_once.
recipe_of() {
  (cd "$REPO/tests/lab" && find "$@" -type f -exec sha256sum {} + | LC_ALL=C sort)
}

build_debian11_root() { build_root debian11 "$1"; }
build_debian12_root() { build_root debian12 "$1"; }
build_debian13_root() { build_root debian13 "$1"; }
build_guest_root() { build_root guest "$1"; }

# build_root SYSTEM DIRECTORY
build_root() {
  need_bootstrap_tools
  # In its own namespaces, an interrupted build leaves no process and no mount behind.
  setpriv --pdeathsig KILL unshare --mount --pid --mount-proc --kill-child \
    "$REPO/tests/lab/host-root/build" "$1" "$2/root" "$CACHE/lab/kubernetes" "$(debian_mirror)"
}

# remove_outdated_parts NAME CURRENT: removes a part's other versions, since each takes almost a gigabyte.
# It keeps those that a running lab uses.
remove_outdated_parts() {
  local name=$1 current=$2 other in_use
  in_use=$(readlink "$CACHE"/labs/*/parts/"$name" || true)
  for other in "$CACHE/parts/$name"-*; do
    [[ $other -ef $current || $in_use == *"${other##*/}"* ]] && continue
    rm -f "$other/.complete"
    rm -rf --one-file-system "$other"
  done
}
