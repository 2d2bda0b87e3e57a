# shellcheck shell=bash
# Errors, locks, waits and background processes.
#
# File descriptors that hold locks:
#   7  the host or cluster that this command works on
#   8  a lab or a host, for as long as it runs
#   9  a shared file, during a short update

die() { echo "lab: $*" >&2; exit 1; }

# die_with_log LOG MESSAGE
die_with_log() {
  tail -n 30 "$1" >&2 || true
  die "$2"
}

check_name() {
  [[ $1 =~ ^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$ ]] || die "'$1' is not a valid name"
}

# take_turn NAME: locks a host or cluster against other commands, until this command ends.
take_turn() {
  exec 7>"$MUSTER_LAB/locks/$1"
  flock 7
}

# exclusively LOCK_FILE CMD...: runs CMD while holding the lock.
exclusively() {
  { flock 9; "${@:2}"; } 9>"$1"
}

is_held() { [[ -e $1 ]] && ! flock --nonblock --shared 6 6<"$1"; }

# wait_until SECONDS CMD...
wait_until() {
  local deadline=$((SECONDS + $1 * ${MUSTER_LAB_PATIENCE:-1})) tries=0
  until "${@:2}"; do
    ((SECONDS < deadline)) || return 1
    # A long wait usually means a busy machine, which frequent tries would slow down further.
    if ((++tries <= 5)); then sleep 0.1; else sleep 0.4; fi
  done
}

# start_daemon LOG CMD...: the process outlives the caller, and keeps none of its pipes or locks.
start_daemon() {
  setsid --fork "${@:2}" </dev/null >>"$1" 2>&1 7>&- 9>&-
}

# part NAME: prints the directory of a part that scripts/setup installed. A lab keeps the versions that it started with.
part() {
  local directory=$CACHE/lab/$1 group=lab
  [[ $1 == guest-root || $1 == qemu ]] && group=vm
  [[ $1 == debian11-root ]] && group=debian11
  [[ ${MUSTER_LAB:-} ]] && directory=$MUSTER_LAB/parts/$1
  [[ -e $directory/.complete ]] || die "$1 is not installed; run scripts/setup $group, then start a new lab"
  readlink -f "$directory"
}

# record_outer_pid FILE: writes the PID that this process has outside its new PID namespace.
# Call it before the namespace's own /proc is mounted.
record_outer_pid() {
  local pid
  read -r pid _ </proc/self/stat
  echo "$pid" >"$1"
}
