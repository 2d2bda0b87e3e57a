#!/usr/bin/env bash
# publish.sh KIND DIRECTORY: builds a signed apt repository in a directory of the lab's mirror.
# Each is a stand-in for a public one, in a state that the lab's own is never in.
#
#   expired        pkgs.k8s.io with an expired key. The renewed copy is DIRECTORY/renewed.key
#   renewed        pkgs.k8s.io for upgrades, with a renewed key. The expired copy is DIRECTORY/expired.gpg
#   other-version  pkgs.k8s.io without the cluster's patch release
#   partial        pkgs.k8s.io without the kubelet's file
#   old-debian     Debian with a containerd that is too old for the kubelet, which is not a real one
#   docker         download.docker.com, with Debian's containerd and runc as containerd.io
set -euo pipefail
kind=$1 mirror=$MUSTER_LAB/mirror
directory=$mirror/$2
work=$(mktemp -d)
export GNUPGHOME=$work
trap 'gpgconf --kill all; rm -rf "$work"' EXIT

architecture=$(dpkg --print-architecture)
kubernetes=$(cd "$mirror" && echo core:/stable:/*/deb)
gpg=(gpg --batch --quiet --passphrase '')
# The key is made, and signs, in a year that is over.
past=(--faked-system-time 20240101T000000!)
lifetime=never
[[ $kind != expired && $kind != renewed ]] || lifetime=1y
"${gpg[@]}" "${past[@]}" --quick-generate-key 'A test' ed25519 sign $lifetime

# pack NAME VERSION [FIELD...]: builds a package in the current directory, from $work/NAME.
pack() {
  mkdir -p "$work/$1/DEBIAN"
  printf '%s\n' "Package: $1" "Version: $2" "Architecture: $architecture" 'Maintainer: A test' \
    'Description: A stand-in' "${@:3}" >"$work/$1/DEBIAN/control"
  dpkg-deb -Znone --build "$work/$1" . >/dev/null
}

# list: prints the index of the packages in the current directory.
list() {
  for package in *.deb; do
    dpkg-deb --field "$package"
    printf 'Filename: ./%s\nSize: %s\nSHA256: %.64s\n\n' \
      "$package" "$(stat -Lc %s "$package")" "$(sha256sum "$package")"
  done
}

# sign INDEX: writes InRelease and Release.key for an index.
sign() {
  printf 'Date: %s\nSHA256:\n %.64s %s %s\n' "$(date -Ru)" "$(sha256sum "$1")" "$(stat -Lc %s "$1")" "$1" |
    "${gpg[@]}" "${past[@]}" --clearsign >InRelease
  "${gpg[@]}" --armor --export >Release.key
}

renew_key() {
  "${gpg[@]}" --quick-set-expire "$(gpg --list-keys --with-colons | awk -F: '/^fpr/ { print $10 }')" never
}

case $kind in
  expired | other-version | partial)
    mkdir -p "$directory/$kubernetes" && cd "$_"
    if [[ $kind == other-version ]]; then
      pack kubelet 1.0.0-1.1
      pack kubeadm 1.0.0-1.1
      list >Packages
    else
      ln -s "$mirror/$kubernetes"/{*.deb,Packages} .
    fi
    sign Packages
    [[ $kind != partial ]] || rm kubelet_*.deb

    renew_key
    "${gpg[@]}" --armor --export >"$directory/renewed.key"
    ;;
  renewed)
    mkdir -p "$directory/$kubernetes" && cd "$_"
    ln -s "$mirror/kubernetes/packages/$kubernetes"/{*.deb,Packages} .
    sign Packages
    "${gpg[@]}" --export >"$directory/expired.gpg"
    renew_key
    "${gpg[@]}" --armor --export >Release.key
    ;;
  old-debian)
    mkdir -p "$directory" && cd "$_"
    ln -s "$mirror"/debian/conntrack*.deb conntrack.deb
    install -D /dev/stdin "$work/containerd/usr/bin/containerd" <<<$'#!/bin/sh\necho containerd old 1.4.13'
    pack containerd 1.4.13
    list >Packages
    sign Packages
    ;;
  docker)
    mkdir -p "$directory/linux/debian" && cd "$_"
    for package in "$mirror"/debian/{containerd,runc}_*.deb; do
      dpkg-deb --extract "$package" "$work/containerd.io"
    done
    # Like the real package, it comes with the CRI turned off.
    echo 'disabled_plugins = ["cri"]' >"$work/containerd.io/etc/containerd/config.toml"
    pack containerd.io 1.6.20-1 'Conflicts: containerd, runc' 'Replaces: containerd, runc'
    index=stable/binary-$architecture/Packages
    list | install -D -m 644 /dev/stdin "dists/bookworm/$index"
    cd dists/bookworm
    sign "$index"
    mv Release.key ../../gpg
    ;;
esac
