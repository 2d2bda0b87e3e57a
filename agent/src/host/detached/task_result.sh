# shellcheck shell=sh disable=SC2154
# Waits a while for a task's command, and reports its result.
# Inputs: id, lines.
result=$state/tasks/$id
if [ -s "$result/status" ] || wait_for_lock; then
  say_first boot "$result/boot"
  say_result "$result"
else
  say busy yes
fi
