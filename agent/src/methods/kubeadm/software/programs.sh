# shellcheck shell=sh disable=SC2034,SC2154
# What stage.sh and installer.sh share.
#
# Inputs:
#   kubeadm, kubelet, kubectl   the paths of the programs. kubectl is empty if it stays as it is
#   format                      deb or rpm, or empty for plain binaries
#   keyring                     the file that is to hold the repository's key, if any
#   directory                   holds new/ and old/ with the packages, and changed/ with what to undo
set -e
umask 022
export LC_ALL=C PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
names="kubelet kubeadm ${kubectl:+kubectl}"

# select_program NAME: sets name and path, and new and old, which are beside it.
select_program() {
  name=$1
  case $name in
    kubeadm) path=$kubeadm ;;
    kubelet) path=$kubelet ;;
    kubectl) path=$kubectl ;;
  esac
  new=${path%/*}/.$name.muster-new
  old=${path%/*}/.$name.muster-old
}

# commit TEMPORARY FILE: renames a file, so that a power cut leaves the old one or all of the new one.
commit() {
  sync "$1"
  mv -f "$1" "$2"
  sync "${2%/*}/"
}
