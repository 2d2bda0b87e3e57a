# shellcheck shell=sh disable=SC2154
# What all the scripts of an upgrade share.
# Inputs: id, which names the upgrade's record; discard, a script that deletes other downloads.
record=$state/tasks/$id
upgrade=$state/upgrade
export staged="$upgrade/staged" saved="$upgrade/saved"
unit=muster-rollback.service
units=/etc/systemd/system

# advance FROM TO: moves to the next phase. Of two renames of one file, only one can succeed.
advance() { mv "$record/$1" "$record/$2" 2>/dev/null && sync "$record"; }

# give_up REASON: decides on a rollback, unless the upgrade has been confirmed.
give_up() { advance armed restoring && echo "$1" >"$record/reason"; }

is_same_boot() { [ "$(content /proc/sys/kernel/random/boot_id)" = "$(content "$record/boot")" ]; }

# Succeeds if any upgrade of this host is neither confirmed nor rolled back.
is_any_pending() {
  for phase in "$state"/tasks/*/armed "$state"/tasks/*/restoring; do
    [ ! -e "$phase" ] || return 0
  done
  return 1
}

# Sets `now` to the seconds since the boot, which no change of the clock affects.
read_uptime() {
  read -r now _ </proc/uptime
  now=${now%.*}
}

# set_timer SECONDS
set_timer() {
  read_uptime
  echo $((now + $1)) >"$record/deadline.new"
  mv "$record/deadline.new" "$record/deadline"
}

# Writes out the file systems that an upgrade changes. A plain sync could hang on a pod's volume.
flush() {
  set -- "$state"
  for directory in /etc /opt /usr/bin /usr/local/bin /var/lib /var/lib/kubelet; do
    [ ! -d "$directory" ] || set -- "$@" "$directory"
  done
  sync -f "$@"
}

# The unit goes last, so that the next boot finishes a cleanup that was interrupted.
clean_up() {
  sh -ec "$discard"
  rm -rf "$staged" "$saved"
  sync -f "$state"
  rm -rf "$units/multi-user.target.wants/$unit" "${units:?}/$unit" "$upgrade"
}
