# shellcheck shell=sh disable=SC2154
# Waits a while for the running command, and reports the marker with its command's result.
# Input: lines.
if wait_for_lock; then
  say_first marker "$state/marker"
  say_result "$state"
else
  say busy yes
fi
