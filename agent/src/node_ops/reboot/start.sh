# shellcheck shell=sh disable=SC2154
# Reboots, unless the reboot `id` has happened. It follows record.sh.
# Input: kept.
set -e

# The record is on the disk before the reboot is asked for, so nothing makes it happen twice.
if [ ! -s "$record" ]; then
  umask 077
  mkdir -p "$state/reboots"
  # Muster names these files, so their names are safe to read from ls.
  # shellcheck disable=SC2012
  ls -t "$state/reboots" | tail -n "+$kept" | while read -r old; do rm -f "$state/reboots/$old"; done
  echo "$boot" >"$record.new"
  sync "$record.new"
  mv "$record.new" "$record"
  sync -f "$record"
fi

if [ "$(content "$record")" = "$boot" ]; then
  # The shutdown may cut systemctl off, so only the next boot ID shows whether it worked.
  systemctl --no-block reboot 2>&1 | say_lines error
fi
