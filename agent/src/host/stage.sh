# shellcheck shell=sh disable=SC2154
# In: hash. The folder belongs to the user who logged in, inside one that only root can change.
set -e
mkdir -p "$state/upload"
chmod 711 "$state"
chmod 700 "$state/upload"
chown -Rh "${SUDO_UID:-0}" "$state/upload"
say path "$state/upload/$hash"
[ ! -e "$state/upload/$hash" ] || say size "$(stat -c %s "$state/upload/$hash")"
