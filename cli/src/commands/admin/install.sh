#!/bin/sh
# Installs Muster's agent for one site, and starts it. It holds that site's credentials, so keep it secret.
# shellcheck disable=SC2154
set -eu
# VALUES
fail() {
  echo "install: $1" >&2
  exit 1
}
[ "$(id -u)" = 0 ] || fail "run this as root"
systemd=$(systemctl --version | awk 'NR == 1 { print $2 + 0 }')
[ "${systemd:-0}" -ge 239 ] || fail "the agent's unit needs systemd 239 or later"

# The drop-in stays after an upgrade of systemd, since the agent's flags have its paths.
drop_in=/etc/systemd/system/muster-agent.service.d/old-systemd.conf
if [ "$systemd" -lt 251 ] || [ -e "$drop_in" ]; then
  files=/run/muster-agent
else
  files=/run/credentials/muster-agent.service
  drop_in=
fi

new=/usr/local/bin/muster.new
trap 'rm -f "$new"' EXIT
mkdir -p /usr/local/bin
if [ -f "$(dirname "$0")/muster" ]; then
  cp "$(dirname "$0")/muster" "$new"
elif [ -n "$url" ]; then
  curl --fail --silent --show-error --location --retry 5 --output "$new" "$url" || wget -qO "$new" "$url" || fail "could not download muster"
else
  fail "the muster binary is missing; copy the site's whole directory"
fi
[ "$(sha256sum <"$new")" = "$sha256  -" ] || fail "the checksum of the muster binary is wrong; copy or download it again"
chmod 755 "$new"
"$new" --version || fail "the muster binary does not run here; run 'muster enroll' again with a --binary for this CPU and C library"
sync "$new"
mv "$new" /usr/local/bin/muster

# put FILE: replaces FILE with standard input. A power cut leaves the old content or the new.
put() {
  cat >"$1.new"
  sync "$1.new"
  mv "$1.new" "$1"
}

# Prints the agent's settings, with the flag for the SSH key if there is one. All else stays as it is.
settings() {
  old=$(cat /etc/default/muster-agent 2>/dev/null || true)
  assignment='^[[:space:]]*MUSTER_FLAGS[[:space:]]*=[[:space:]]*'
  flag=
  if [ -s /etc/muster/agent/identity ]; then flag="--identity $files/file_identity"; fi

  if ! printf '%s\n' "$old" | grep -q "$assignment"; then
    printf '%s\n' ${old:+"$old"} "MUSTER_FLAGS=$flag"
  elif [ -z "$flag" ] || printf '%s\n' "$old" | grep -v '^[[:space:]]*#' | grep -qwF "${flag#* }"; then
    printf '%s\n' "$old"
  else
    printf '%s\n' "$old" | sed "s|${assignment}[\"']\{0,1\}|&$flag |"
  fi
}

umask 022
printf '%s' "$unit" | put /etc/systemd/system/muster-agent.service
if [ -n "$drop_in" ]; then
  mkdir -p "${drop_in%/*}"
  printf '%s' "$old_systemd" | put "$drop_in"
fi
umask 077
mkdir -p /etc/muster/agent /etc/default
printf '%s' "$creds" | put /etc/muster/agent/muster.creds
[ -z "$identity" ] || printf '%s\n' "$identity" | put /etc/muster/agent/identity
settings | put /etc/default/muster-agent
systemctl daemon-reload
systemctl enable muster-agent
systemctl restart --no-block muster-agent
