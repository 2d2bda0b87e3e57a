# shellcheck shell=sh disable=SC2154
# Stops a command that is still running, and deletes all that is kept of it.

if ! read_value "$run.status"; then
  # The command may be starting at this moment.
  read_value "$run.group" || sleep 1
  # The lock is free if the command was killed, and its process id may then be another's.
  if read_value "$run.group" && ! flock -s -n "$run.lock" true; then
    group=$value
    kill -s TERM -- "-$group"
    flock -s -w 5 "$run.lock" true
    kill -s KILL -- "-$group"
    flock -s -w 1 "$run.lock" true
  fi
fi 2>/dev/null
exec rm -f "$run".*
