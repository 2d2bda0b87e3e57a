# shellcheck shell=sh disable=SC2154
# Starts a user's command in the background, if this attempt may. follow.sh comes next.
# Inputs: may_start, takes_lock, words, script, seconds, blocks.
#
# Starting a process is most of what this costs a host, so it starts as few as it can.
#
# The command and the two processes that store its output hold the lock on descriptor 8, so it is
# free once the result is complete. Only `supervise` holds the host's lock, on descriptor 9.

# capture STREAM: stores the first `blocks` of its input, and discards the rest.
# A complaint from tee shows that something was discarded, also if the directory is full.
capture() {
  exec 5>&- 9>&- >/dev/null 2<>"$run.$1-error"
  trap '' XFSZ
  ulimit -f "$blocks"
  exec tee -a "$run.$1"
}

# Sets `now` to the hundredths of a second since the boot.
read_clock() {
  read -r now </proc/uptime
  now=${now%% *}
  now=${now%.*}${now#*.}
}

# Runs the command in a process group of its own, and stores its exit status.
supervise() {
  exec 2>&1 >&5 5>&-
  eval "set -- $words"
  set -- timeout -k 5 "$seconds" "$@"
  # sudo's requiretty leaves a terminal, at which a prompt would wait for ever.
  if true 2>/dev/null </dev/tty; then set -- setsid "$@"; fi

  read_clock
  began=$now
  (umask 022 && cd / && unset LC_ALL && exec "$@" 8>&- 9>&-) &
  group=$!
  exec >/dev/null 2>&1
  echo "$group" 1<>"$run.group"
  wait "$group"
  status=$?

  # A command can exit with timeout's own statuses, so the clock decides.
  read_clock
  case $status in 124 | 137)
    if [ $((now - began)) -ge $((seconds * 100)) ]; then
      kill -s KILL -- "-$group"
      status="124 timeout"
    fi ;;
  esac
  [ -z "$script" ] || rm -f "$run.script"
  echo "$status" 1<>"$run.status"
}

# Takes the host's lock, or waits a while for it and ends the script.
take_lock() {
  [ -e "$state/lock" ] || { mkdir -p "$state" && true >>"$state/lock"; } 2>/dev/null
  # If the disk can't hold the lock, no other command is running.
  [ -e "$state/lock" ] || return 0
  exec 9<"$state/lock"
  flock -n 9 && return

  # This proves to a later attempt that the command has not started.
  true >"$run.waiting"
  group=
  for other in "$runs"/muster-exec.*.group; do
    read_value "${other%.*}.status" || read -r group <"$other"
  done 2>/dev/null
  tell busy "$group"
  flock -w 10 9
  exit
}

# Deletes the results that no agent has come back for within a day.
prune() {
  set -- "$runs"/muster-exec.*.status
  [ -e "$1" ] || return 0
  find "$@" -mmin +1440 2>/dev/null | while read -r old; do
    if read_value "$old"; then rm -f "${old%.*}".*; fi
  done
}

# Creates the command's files. An empty line reserves a page for each of the small ones, which are
# later written in place, so they need no room by then.
create_files() {
  for name in group status stdout-error stderr-error; do
    echo >"$run.$name" || return
  done
  [ -z "$script" ] || printf %s "$script" >"$run.script" || return
  true >"$run.stdout" && true >"$run.stderr"
}

start() {
  require_tools
  umask 077
  [ -z "$takes_lock" ] || take_lock

  # Of two attempts that get here, only one can create the file.
  set -C
  true 2>/dev/null >"$run.lock" || { set +C; [ -e "$run.lock" ] && return; }
  set +C
  [ ! -e "$run.waiting" ] || rm "$run.waiting"
  if ! { [ -e "$run.lock" ] && create_files 2>/dev/null; }; then
    tell unwritable
    exit
  fi

  exec 8<"$run.lock"
  flock 8
  trap '' HUP
  (exec 5>&1; supervise | capture stderr &) | capture stdout &
  prune
}

tell begin
if [ ! -e "$run.lock" ] && { [ -n "$may_start" ] || [ -e "$run.waiting" ]; }; then
  start
  exec 8>&- 9>&-
fi
