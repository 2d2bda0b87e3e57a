# shellcheck shell=sh disable=SC2154
# Waits for Muster's confirmation, and restores the old version if none comes. It needs no network.
# muster-rollback.service runs it, and runs it again after a failure or a boot.
# Inputs: service, marker, apply_seconds; restore, which is a script.
set -e

if [ "${1:-}" = now ]; then
  give_up manual || true
  echo "rolling back; to follow it, run: journalctl --follow --unit $unit"
  exec systemctl start "$unit"
fi

wait_for_decision() {
  while [ -e "$record/armed" ]; do
    read_uptime
    if ! is_same_boot; then
      give_up reboot || sleep 1
    elif [ "$now" -lt "$(content "$record/deadline")" ]; then
      sleep 1
    else
      give_up timeout || sleep 1
    fi
  done
}

save_journal() {
  [ ! -s "$record/journal" ] || return 0
  cursor=$(content "$record/cursor")
  timeout 10 journalctl --sync || true
  timeout 20 journalctl --unit="$service" ${cursor:+"--after-cursor=$cursor"} --output=cat --quiet |
    tail -n 400 | cut -c 1-2000 >"$record/journal"
}

restore_file() {
  if [ -L "$saved/files$1" ] || [ -e "$saved/files$1" ]; then
    mkdir -p "${1%/*}" &&
      rm -f "$1.muster-old" &&
      cp -a "$saved/files$1" "$1.muster-old" &&
      mv -fT "$1.muster-old" "$1" && return
    # A file that can't be replaced, such as a mount point, may not have changed either.
    rm -f "$1.muster-old"
    cmp -s "$saved/files$1" "$1"
  else
    rm -f "$1"
  fi
}

# restore_files LIST: restores every file that it can, and prints the paths of the others.
restore_files() {
  while IFS= read -r path; do restore_file "$path" || printf '%s\n' "$path"; done <"$1"
}

start_service() {
  # A crash loop may have used up the unit's start limit.
  systemctl reset-failed "$service" 2>/dev/null || true
  # The service may be waiting for the network.
  systemctl start --no-block "$service"
}

restore_old_version() {
  # After a failure, the service is not stopped again until the failed part works.
  if [ -e "$saved/failed" ]; then
    sh -ec "$restore"
    [ -z "$(restore_files "$saved/failed")" ] || exit 1
  fi

  save_journal || true
  # This fails if the upgrade was interrupted while it replaced the unit.
  systemctl stop "$service" || true
  status=0
  sh -ec "$restore" || status=$?
  left=$(restore_files "$saved/list") || status=$?
  [ -z "$left" ] || status=1

  systemctl daemon-reload || status=$?
  [ ! -e "$saved/enabled" ] || systemctl enable --quiet "$service" || status=$?
  flush || status=$?

  # Even a partial restore, as with a locked package database, may bring the node back.
  start_service
  if [ "$status" != 0 ]; then
    { [ -z "$left" ] || printf '%s\n' "$left"; } >"$saved/failed"
    exit "$status"
  fi
}

wait_for_decision

# The upgrade's own command ends within this time. No other command may hold up the rollback longer.
exec 9>>"$state/lock"
flock --wait $((apply_seconds + 15)) 9 || true

if [ -e "$record/restoring" ]; then
  if [ "$(content "$state/marker")" != "$marker" ]; then
    echo "the host has been reset or joined since the upgrade, so nothing is restored"
  elif [ -e "$saved/complete" ]; then
    echo "restoring the old version of $service"
    restore_old_version
  else
    # No file is changed before the saved copy is complete.
    start_service
  fi
  advance restoring restored
fi
clean_up
systemctl daemon-reload
