# shellcheck shell=sh disable=SC2154
# Replaces the host's marker and starts a command. wait.sh follows it.
# Inputs: marker, replaces, commands, seconds.
set -e
if [ "$(content "$state/marker")" = "$marker" ]; then
  say started earlier
  exit
fi

take_lock || exit 0
[ "$(content "$state/marker")" = "$replaces" ] || exit 0

save_commands
rm -f "$state/status" "$state/ready"
: >"$state/output"
printf '%s\n' "$marker" >"$state/marker.new"
sync "$state/marker.new"
mv "$state/marker.new" "$state/marker"
sync "$state"

start_commands "$state"
say started now
