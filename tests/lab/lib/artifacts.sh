# shellcheck shell=bash
# Files that users would download: KubeEdge's release archive and container images.

KUBEEDGE_VERSION=v1.23.1

# Prints the directory with the real KubeEdge programs.
real_kubeedge() {
  local name
  for name in keadm cloudcore edgecore crds; do
    [[ -e $MUSTER_KUBEEDGE_DIR/$name ]] || die "MUSTER_KUBEEDGE_DIR does not contain $name"
  done
  readlink -f "$MUSTER_KUBEEDGE_DIR"
}

# cached_artifact NAME SOURCE BUILDER...: prints the path of a file that `BUILDER... FILE` wrote.
# The file is built again when the file SOURCE has changed.
cached_artifact() {
  local directory=$CACHE/artifacts/$1 stamp
  stamp=$(stat -L -c '%d-%i-%s-%Y' "$2")
  mkdir -p "$directory"
  exclusively "$directory.lock" build_artifact "$directory/$stamp" "${@:3}"
  echo "$directory/$stamp"
}

build_artifact() {
  [[ ! -e $1 ]] || return 0
  rm -f "${1%/*}"/*
  "${@:2}" "$1.partial"
  mv "$1.partial" "$1"
}

# write_atomically FILE WRITER...: runs WRITER with a temporary path, then renames that file to FILE.
write_atomically() {
  "${@:2}" "$1.$$.partial"
  mv "$1.$$.partial" "$1"
}

write_pause_image() {
  local root
  root=$(part host-root)
  write_atomically "$1" cp "$root/root/usr/lib/lab/pause.tar"
}

# write_image FILE TAG [PROGRAM...]
write_image() {
  local root
  root=$(part host-root)
  "$LAB_SOURCE/libexec/pack-image" "$1" "$2" "$root/root/bin/busybox" "${@:3}"
}

# edge_programs VERSION: prints the directory with the real programs of a release.
edge_programs() {
  local directory
  directory=$(real_kubeedge)
  [[ $1 == "$KUBEEDGE_VERSION" ]] || directory+=/$1
  [[ -e $directory/keadm && -e $directory/edgecore ]] || die "MUSTER_KUBEEDGE_DIR does not contain the release $1"
  echo "$directory"
}

# write_edge_image FILE [VERSION] [--real]: without a VERSION, it uses the real edgecore if MUSTER_KUBEEDGE_DIR is set.
write_edge_image() {
  local version=${2:-$KUBEEDGE_VERSION} programs=''
  if [[ ${3:-} || (${MUSTER_KUBEEDGE_DIR:-} && -z ${2:-}) ]]; then programs=$(edge_programs "$version"); fi
  write_atomically "$1" pack_edge_image "$version" "$programs"
}

# pack_edge_image VERSION PROGRAMS FILE: an empty PROGRAMS means the stand-in.
pack_edge_image() (
  version=$1 programs=$2
  if [[ -z $programs ]]; then
    programs=$(mktemp -d)
    trap 'rm -rf "$programs"' EXIT
    "$LAB_SOURCE/stand-ins/pack_keadm.py" "$version" any "$programs/edgecore"
  fi
  write_image "$3" "docker.io/kubeedge/installation-package:$version" "$programs/edgecore"
)

# write_edge_release DIRECTORY VERSION [--real]: writes the files for both --keadm-from and --images-from.
write_edge_release() {
  local directory=$1 version=v${2#v} real=${3:-} image=installation-package-v${2#v}.tar
  [[ -z $real || $real == --real ]] || usage
  write_keadm_release "$directory" "$version" '' "$real"
  write_edge_image "$directory/$image" "$version" "$real"
  (cd "$directory" && sha256sum "$image" >"$image.sha256")
}

# write_keadm_release DIRECTORY [VERSION] [ARCH] [--real]
write_keadm_release() {
  local directory=$1 version=${2:-$KUBEEDGE_VERSION} cpu=${3:-} name keadm cached
  [[ $version =~ ^v?1\.(1[0-9]|2[0-3])\.[0-9]+$ ]] || die "the keadm stand-in supports v1.10.0 to v1.23.x, not '$version'"
  version=v${version#v}
  [[ $cpu ]] || cpu=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
  check_name "$cpu"
  name=keadm-$version-linux-$cpu
  mkdir -p "$directory"

  if [[ ${4:-} || (${MUSTER_KUBEEDGE_DIR:-} && -z ${2:-}) ]]; then
    keadm=$(edge_programs "$version")/keadm
    cached=$(cached_artifact "$name" "$keadm" pack_keadm_release "$name" "$version" "$keadm")
    write_atomically "$directory/$name.tar.gz" cp --reflink=auto "$cached"
  else
    write_atomically "$directory/$name.tar.gz" pack_keadm_release "$name" "$version" ''
  fi
  write_atomically "$directory/checksum_$name.tar.gz.txt" write_checksum "$directory/$name.tar.gz"
  echo "$version"
}

write_checksum() { sha512sum <"$1" | cut -d' ' -f1 >"$2"; }

# pack_keadm_release NAME VERSION KEADM ARCHIVE: an empty KEADM means the stand-in.
pack_keadm_release() (
  name=$1 version=$2 keadm=$3 archive=$4
  umask 022
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  mkdir -p "$work/$name/keadm"
  echo "$version" >"$work/$name/version"
  if [[ $keadm ]]; then
    install -m 755 "$keadm" "$work/$name/keadm/keadm"
  else
    "$LAB_SOURCE/stand-ins/pack_keadm.py" "$version" "${name##*-}" "$work/$name/keadm/keadm"
  fi
  tar -C "$work" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -c "$name" | gzip -1 >"$archive"
)
