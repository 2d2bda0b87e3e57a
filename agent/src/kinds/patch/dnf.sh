# shellcheck shell=sh disable=SC2154
# Patches a host with dnf 4 or 5. common.sh describes these functions.

dnf_installed() { rpm --query --all --queryformat '%{NAME}.%{ARCH} %{EVR}\n' | grep -v '^gpg-pubkey\.'; }
# rpm keeps no such state.
dnf_unfinished() { :; }

# The two versions share these settings, but not their flags. Without best=0, an update that needs
# a newer Kubernetes package would stop all the others.
dnf_options() {
  echo "--exclude=$kubernetes" | tr ' ' ,
  printf -- '--setopt=%s\n' disable_excludes= best=0 keepcache=1 "cachedir=$work" "system_cachedir=$work" \
    "*.skip_if_unavailable=${1:-1}"
}

# shellcheck disable=SC2046
dnf_get() { dnf $(dnf_options) --setopt=logdir="$work" "$@"; }

dnf_refresh() {
  # shellcheck disable=SC2046
  dnf $(dnf_options 0) --setopt=logdir="$work" --assumeyes --refresh makecache && return
  # dnf stops at the first source that fails, but the job may waive that failure.
  dnf_get --assumeyes --refresh makecache >/dev/null 2>&1
  return 1
}

# dnf has no simulation, but it resolves everything before it asks.
dnf_simulate() {
  FORCE_COLUMNS=500 dnf_get --cacheonly --assumeno upgrade 2>&1 | tee "$work/plan"
  grep -q 'Operation aborted\|Nothing to do' "$work/plan"
}

dnf_download() { dnf_get --assumeyes upgrade --downloadonly; }

dnf_install() {
  # dnf 4 waits for another transaction by itself, and dnf 5 does not.
  while :; do
    {
      # shellcheck disable=SC2046
      dnf $(dnf_options) --cacheonly --assumeyes upgrade
      echo $? >"$work/status"
    } 2>&1 | tee "$work/output"
    grep -q 'Failed to obtain rpm transaction lock' "$work/output" || break
    sleep 5
  done

  # rpm replaces a locally changed configuration file, unless its package marks it `noreplace`.
  sed -n 's|^[^/]*\(/.*\) saved as \1\.rpmsave$|\1|p' "$work/output" | while read -r file; do
    [ ! -e "$file" ] || { cp -p "$file" "$file.rpmnew" && mv "$file.rpmsave" "$file"; }
  done

  [ "$(content "$work/status")" = 0 ] || return
  # An interrupted transaction can leave two versions of a package, which dnf does not repair.
  [ -z "$was_interrupted" ] || dnf_get --cacheonly check --duplicates
}
