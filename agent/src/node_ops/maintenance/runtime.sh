# shellcheck shell=sh disable=SC2154
# Says which container runtimes run, and which systemd knows and has stopped.
# Input: units.
for unit in $units; do
  if systemctl is-active --quiet "$unit"; then
    say running "$unit"
  elif systemctl is-enabled --quiet "$unit" 2>/dev/null; then
    say stopped "$unit"
  fi
done
