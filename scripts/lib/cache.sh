# shellcheck shell=bash
# The cache directory, and its parts: the tools and root filesystems that are built into it once.

CACHE=${MUSTER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/muster}
[[ $CACHE == /* ]] || CACHE=$PWD/$CACHE

say() { echo "${0##*/}: $*" >&2; }
die() { say "$@"; exit 1; }

have() { command -v "$1" >/dev/null; }

# Locks the cache until this process ends, and sets SCRATCH to an empty directory.
open_cache() {
  mkdir -p "$CACHE"/{bin,lab,parts}
  exec 9>"$CACHE/setup.lock"
  if have flock && ! flock -n 9; then
    say "waiting for another setup"
    flock 9
  fi
  SCRATCH=$CACHE/scratch
  rm -rf "$SCRATCH"
  mkdir "$SCRATCH"
  trap 'rm -rf "$SCRATCH"' EXIT

  # A tool found through the cache's own links would end up linked to itself.
  PATH=:$PATH:
  while [[ $PATH == *":$CACHE/bin:"* ]]; do PATH=${PATH/":$CACHE/bin:"/:}; done
  PATH=${PATH#:}/usr/sbin:/sbin:${CARGO_HOME:-$HOME/.cargo}/bin
}

sha256() {
  if have sha256sum; then sha256sum; else shasum -a 256; fi | cut -d' ' -f1
}

# build_once NAME RECIPE BUILDER: sets PART to a directory that `BUILDER DIRECTORY` has filled.
# Each RECIPE text gets its own directory, so a rebuild never disturbs a running lab.
build_once() {
  local name=$1 recipe=$2 builder=$3 hash
  hash=$(sha256 <<<"$recipe")
  PART=$CACHE/parts/$name-${hash:0:12}
  [[ -e $PART/.complete ]] && return
  say "installing $name"
  rm -rf "$PART"
  mkdir "$PART"
  "$builder" "$PART" >&2
  touch "$PART/.complete"
}

# publish TARGET LINK: points the symbolic link LINK at TARGET.
publish() {
  [[ $(readlink "$2") == "$1" ]] || ln -sfn "$1" "$2"
}
