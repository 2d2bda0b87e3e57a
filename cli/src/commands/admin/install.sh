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
[ "$(systemctl --version | awk 'NR == 1 { print $2 + 0 }')" -ge 251 ] || fail "the agent's unit needs systemd 251 or later"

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
mv "$new" /usr/local/bin/muster

printf '%s' "$unit" >/etc/systemd/system/muster-agent.service
umask 077
mkdir -p /etc/muster/agent /etc/default
printf '%s' "$creds" >/etc/muster/agent/muster.creds
[ -z "$identity" ] || printf '%s\n' "$identity" >/etc/muster/agent/identity
printf 'MUSTER_FLAGS=%s\n' "$flags" >/etc/default/muster-agent
systemctl daemon-reload
systemctl enable muster-agent
systemctl restart --no-block muster-agent
