# shellcheck shell=sh disable=SC2154
# Prepares the upload directory, and reports how much of a file has already arrived.
# Input: sha256, which is also the file's name.
set -e

# The user who logged in owns the directory, but only root can change its parent.
mkdir -p "$state/upload"
chmod 711 "$state"
chmod 700 "$state/upload"
chown -Rh "${SUDO_UID:-0}" "$state/upload"

path=$state/upload/$sha256
say path "$path"
if [ -e "$path" ]; then
  say size "$(stat -c %s "$path")"
fi
