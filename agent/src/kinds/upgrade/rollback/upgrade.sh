# shellcheck shell=sh disable=SC2154
# Arms the rollback, saves the old version, and installs the new one. It runs under the host's lock.
# Inputs: service, from, files (one on each line), stop_to_save, apply_seconds, confirm_seconds;
# apply and rollback, which are scripts; unit_file.
set -e

arm() {
  rm -rf "$saved"
  mkdir -p "$upgrade" "$units/multi-user.target.wants"
  printf '%s\n' "$rollback" >"$upgrade/rollback.sh"
  printf '%s\n' "$unit_file" >"$units/$unit"
  ln -sf "$units/$unit" "$units/multi-user.target.wants/$unit"
  echo "$from" >"$record/from"
  set_timer $((apply_seconds + confirm_seconds))
  flush

  : >"$record/armed"
  sync "$record"
  # systemd loads a new unit on demand, unless it remembers that there was no such unit.
  systemctl start "$unit" 2>/dev/null || { systemctl daemon-reload && systemctl start "$unit"; }
}

save_file() {
  printf '%s\n' "$1" >>"$saved/list"
  if [ -e "$1" ] || [ -L "$1" ]; then
    mkdir -p "$saved/files${1%/*}"
    cp -a "$1" "$saved/files$1"
  fi
}

save_old_version() {
  mkdir -m 700 "$saved"
  if systemctl is-enabled --quiet "$service"; then : >"$saved/enabled"; fi
  [ -z "$stop_to_save" ] || systemctl stop "$service"

  printf '%s\n' "$files" | while IFS= read -r path; do
    save_file "$path"
    # A program that writes to a link changes the file behind it.
    if [ -L "$path" ] && [ -f "$path" ]; then save_file "$(readlink -f "$path")"; fi
  done
  journalctl --lines=1 --show-cursor --quiet 2>/dev/null | sed -n 's/^-- cursor: //p' >"$record/cursor"

  sync -f "$saved"
  : >"$saved/complete"
  sync "$saved"
}

if is_any_pending; then
  echo "another upgrade of this host is neither confirmed nor rolled back" >&2
  exit 1
fi

trap 'give_up failed || true' EXIT
trap 'exit 143' TERM
arm
save_old_version
sh -ec "$apply"
flush
set_timer "$confirm_seconds"
trap - EXIT
