# shellcheck shell=sh disable=SC2154
# Has the host roll back now, and waits a while for that. record.sh follows it.
if is_same_boot; then give_up requested; else give_up reboot; fi

if [ -e "$record/restoring" ]; then
  # Someone may have stopped the unit.
  systemctl start "$unit"
  tries=80
  while [ -e "$record/restoring" ] && [ $((tries -= 1)) -gt 0 ]; do sleep 0.25; done
fi

if [ -d "$record" ]; then
  exec 9>>"$state/lock"
  if ! flock --wait 20 9; then
    say busy yes
  elif ! is_any_pending; then
    # The upgrade was interrupted before it armed the rollback, or in the last step of its cleanup.
    systemctl stop "$unit" 2>/dev/null
    clean_up
    systemctl daemon-reload
  fi
fi
