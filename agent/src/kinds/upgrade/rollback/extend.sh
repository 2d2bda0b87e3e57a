# shellcheck shell=sh disable=SC2154
# Starts the timer again, for an attempt that repeats the verification. record.sh follows it.
# Input: confirm_seconds.
if [ -e "$record/armed" ]; then
  set_timer "$confirm_seconds"
fi
