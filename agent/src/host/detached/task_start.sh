# shellcheck shell=sh disable=SC2154
# Starts a task's command, unless it has been started. It leaves the host's marker as it is.
# Inputs: id, marker, commands, seconds, kept.
set -e
result=$state/tasks/$id

if [ ! -e "$result" ]; then
  take_lock || exit 0
fi
# Another attempt may have started it while this one waited for the lock.
if [ -e "$result" ]; then
  say started earlier
  exit
fi
[ "$(content "$state/marker")" = "$marker" ] || exit 0

# Muster names these directories, so their names are safe to read from ls.
mkdir -p "$state/tasks"
# shellcheck disable=SC2012
ls -t "$state/tasks" | tail -n "+$kept" | while read -r old; do rm -rf "$state/tasks/$old"; done

# The directory is on the disk before the command starts, so no power cut makes it start twice.
save_commands
mkdir -p "$result.new"
content /proc/sys/kernel/random/boot_id >"$result.new/boot"
sync "$result.new/boot"
mv "$result.new" "$result"
sync "$state/tasks"

start_commands "$result"
say started now
