# shellcheck shell=sh disable=SC2154
# What both sorts of detached command share.

# take_lock: takes the host's lock on descriptor 9, or fails if a command holds it.
take_lock() {
  has flock || { echo "the host lacks flock" >&2; exit 127; }
  umask 077
  [ -d "$state" ] || mkdir -p "$state" || exit
  exec 9>>"$state/lock"
  flock --wait 2 9
}

# save_commands: stores the input `commands`. It comes before anything that says they have started.
save_commands() {
  mkdir -p "$scratch"
  printf '%s\n' "$commands" >"$scratch/commands"
}

# start_commands DIRECTORY: runs the saved commands for at most `seconds`, and writes their output
# and exit status to the directory. They inherit the lock, which the kernel frees however they end.
start_commands() {
  # shellcheck disable=SC2016
  setsid sh -c '
    (umask 022 && cd / && exec timeout --kill-after=10 "$3" sh "$2/commands") >"$1/output" 2>&1
    status=$?
    rm -rf "$2"
    echo "$status" >"$1/status"
    sync "$1/status"
  ' muster "$1" "$scratch" "$seconds" </dev/null >/dev/null 2>&1 &
}

# wait_for_lock: waits a while for the running command, if there is one, and fails if it goes on.
# Opening descriptor 9 again lets go of the lock that take_lock took.
wait_for_lock() {
  [ -e "$state/lock" ] || return 0
  exec 9<"$state/lock"
  flock --shared --wait 20 9
}

# say_result DIRECTORY: says a command's exit status, and the last `lines` lines of its output.
say_result() {
  say_first status "$1/status"
  if [ -s "$1/output" ]; then
    tail -n "$lines" "$1/output" 2>/dev/null | cut -c 1-2000 | say_lines output
  fi
}
