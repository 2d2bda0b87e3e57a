# shellcheck shell=sh disable=SC2154
# Reports the host as busy if a command has started since read.sh, as the facts may then be stale.
if [ "$marker" != "$(content "$state/marker")" ] || is_locked; then
  say busy yes
fi
