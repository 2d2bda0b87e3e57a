#!/usr/bin/env bash
# updates.sh NAME PART: builds three signed apt repositories in the directory NAME of the lab's mirror.
#
#   1  The first version of some made-up packages, and of stand-ins for cri-tools and kubectl
#   2  Their updates, and one of the real containerd of the host root PART, with another config.toml
#   3  One more update of till-app, whose installation script runs /root/on-update if it exists
set -euo pipefail
directory=$MUSTER_LAB/mirror/$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$directory"/{1,2,3}

# pack NAME VERSION [FIELD...]: builds a package from $work/NAME, in the repository VERSION.
pack() {
  mkdir -p "$work/$1/DEBIAN"
  printf '%s\n' "Package: $1" "Version: $2" 'Architecture: all' 'Maintainer: A test' \
    'Description: A stand-in' "${@:3}" >"$work/$1/DEBIAN/control"
  dpkg-deb -Znone --build "$work/$1" "$directory/$2" >/dev/null
}

pack_app() {
  install -D -m 644 /dev/stdin "$work/till-app/etc/till.conf" <<<"the default of version $1"
  install -D -m 644 /dev/stdin "$work/till-app/DEBIAN/conffiles" <<<'/etc/till.conf'
  install /dev/stdin "$work/till-app/DEBIAN/postinst" <<<$'#!/bin/sh\n[ ! -e /root/on-update ] || sh -e /root/on-update'
  pack till-app "$@"
}

for version in 1 2; do
  for name in cri-tools kubectl till-held; do pack $name $version; done
done
pack_app 1
pack till-plugin 1

pack_app 2 'Depends: till-lib'
pack till-lib 2
pack till-plugin 2 'Depends: cri-tools (>= 2)'
if [[ ${2:-} ]]; then
  dpkg-deb --raw-extract "$MUSTER_LAB/parts/$2"/repositories/debian/containerd_*.deb "$work/containerd"
  sed -i 's/^Version: .*/&+update/' "$work/containerd/DEBIAN/control"
  echo '# The default of the update' >>"$work/containerd/etc/containerd/config.toml"
  dpkg-deb -Znone --build "$work/containerd" "$directory/2" >/dev/null
fi

pack_app 3

"$(dirname "$(readlink -f "$(command -v lab)")")/host-root/sign-repositories" "$directory"
