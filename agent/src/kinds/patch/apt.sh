# shellcheck shell=sh disable=SC2154
# Patches a host with apt. common.sh describes these functions.
# Input: lock_seconds, how long to wait for dpkg's lock.
export DEBIAN_FRONTEND=noninteractive UCF_FORCE_CONFFOLD=1
export APT_LISTBUGS_FRONTEND=none APT_LISTCHANGES_FRONTEND=none

apt_packages() {
  # shellcheck disable=SC2016
  dpkg-query --show --showformat '${db:Status-Status} ${binary:Package} ${Version}\n' |
    sed -e '/^config-files /d' -e '/^not-installed /d' -e "s/:$(dpkg --print-architecture) / /"
}
apt_installed() { apt_packages | cut -d' ' -f2-; }
apt_unfinished() { apt_packages | grep -v '^installed ' | cut -d' ' -f2; }

# apt_path SETTING: prints the host's own value of one of apt's paths.
apt_path() { (eval "$(apt-config shell path "$1")" && echo "$path"); }

# Pins keep the Kubernetes packages in place. Unlike a hold, they are not part of the host's state,
# so there is nothing to undo. The first pin that matches a version counts.
apt_configure() {
  mkdir -p "$work/lists/partial" "$work/archives/partial"
  {
    printf 'Package: %s\nPin: release a=now\nPin-Priority: 1001\n\n' "$kubernetes"
    printf 'Package: %s\nPin: version *\nPin-Priority: -1\n\n' "$kubernetes"
    content "$(apt_path Dir::Etc::Preferences/f)"
  } >"$work/preferences"

  {
    printf '%s "%s";\n' Dir::Etc::Preferences "$work/preferences" Dir::State::Lists "$work/lists" \
      Dir::Cache "$work" Dir::Cache::Archives "$work/archives" DPkg::Lock::Timeout "$lock_seconds" \
      DPkg::Options:: --force-confdef DPkg::Options:: --force-confold DPkg::Use-Pty false \
      APT::Get::Assume-Yes true APT::Get::AutomaticRemove false quiet 1
    # These hooks would update the host's own caches and stamps.
    printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success
  } >"$work/apt.conf"
}

apt_get() { apt-get -c "$work/apt.conf" "$@"; }

# This may install a new package, such as a kernel, but removes none.
apt_upgrade='upgrade --with-new-pkgs --fix-broken --no-remove'

apt_refresh() {
  apt_configure
  # With a copy of the host's lists, apt downloads only what has changed.
  find "$(apt_path Dir::State::Lists/d)" -maxdepth 1 -type f ! -name lock -exec cp -pu -t "$work/lists" {} +
  apt_get update -o APT::Update::Error-Mode=any
}

# shellcheck disable=SC2086
apt_simulate() { apt_get $apt_upgrade --simulate -o Dir::Log="$work"; }

apt_download() {
  # shellcheck disable=SC2086
  apt_get $apt_upgrade --download-only -o Debug::NoLocking=true || return
  # Waiting for another program now keeps the drain short. `install` deals with any other error.
  apt_get check >"$work/check" 2>&1
  grep -q '^E: .*lock' "$work/check" || return 0
  uniq "$work/check"
  return 1
}

apt_install() {
  # `check` waits for a dpkg that is at work, and fails if one was interrupted. A package that dpkg
  # can't configure may still be repaired by its update.
  if [ -n "$(ls /var/lib/dpkg/updates)" ] && ! apt_get check; then
    dpkg --force-confdef --force-confold --configure --pending
  fi
  # shellcheck disable=SC2086
  apt_get $apt_upgrade
}
