# shellcheck shell=bash
# Starting, entering and stopping a lab. libexec/keeper owns a running one.

LABS=$CACHE/labs
KEPT_LAB=$LABS/${MUSTER_LAB_NAME:-kept}

check_support() {
  local reason
  if [[ $(uname -s) != Linux ]]; then
    reason="the lab needs Linux"
  elif ((EUID != 0)); then
    reason="the lab needs root"
  elif ! unshare --mount --pid --net --uts --ipc --cgroup --fork --mount-proc true 2>/dev/null; then
    reason="the lab needs to create namespaces, and this machine does not allow it"
  elif [[ ! -w $CGROUP_ROOT/cgroup.procs && ! -w $CGROUP_ROOT/memory/cgroup.procs ]]; then
    reason="the lab needs writable cgroups in $CGROUP_ROOT"
  else
    return 0
  fi
  echo "$reason"
  return 1
}

sweep_dead_labs() {
  local directory
  for directory in "$LABS"/*/; do
    [[ -d $directory ]] || continue
    is_held "$directory/alive" || remove_lab_remains "$directory" || echo "lab: could not remove $directory" >&2
  done
}

# claim_lab_directory DIRECTORY: leaves descriptor 8 holding it, so that sweep_dead_labs does not remove it.
claim_lab_directory() {
  sweep_dead_labs
  [[ ! -e $1 ]] || die "lab '${1##*/}' is already up"
  mkdir -m 700 "$1"
  exec 8>"$1/alive"
  flock 8
}

populate_lab_directory() {
  local directory=$1 name source
  mkdir "$directory"/{addresses,bin,clusters,hosts,locks,parts,private}
  for name in etcd kubernetes host-root; do
    source=$(part $name)
    ln -s "$source" "$directory/parts/$name"
  done
  # Only some hosts need these, and say so if they are missing.
  for name in debian11-root debian13-root dnf guest-root qemu releases; do
    if source=$(part $name 2>/dev/null); then ln -s "$source" "$directory/parts/$name"; fi
  done
  ln -s "$LAB_SOURCE/lab" "$directory"/parts/kubernetes/{kubeadm,kubectl} "$directory/bin/"
  ssh-keygen -q -t ed25519 -N '' -C lab -f "$directory/id"
  touch "$directory"/{known_hosts,log}
}

lab_has_settled() { [[ -e $1/ready ]] || ! kill -0 "$KEEPER" 2>/dev/null; }

# start_lab DIRECTORY [OWNER_PID]: sets KEEPER. With an owner, the lab ends when that process does.
start_lab() {
  local directory=$1 owner=${2:-} launch=(setsid)
  check_support >&2
  part host-root >/dev/null
  mkdir -p "$LABS"
  exclusively "$LABS/.lock" claim_lab_directory "$directory"
  populate_lab_directory "$directory"

  if needs_delegated_scope; then launch+=(systemd-run --quiet --scope --collect --property Delegate=yes); fi
  if [[ $owner ]]; then launch+=(setpriv --pdeathsig TERM); fi
  "${launch[@]}" "$LAB_SOURCE/libexec/keeper" "$directory" "$owner" </dev/null >"$directory/log" 2>&1 &
  KEEPER=$!
  # The keeper removes the log when it fails; an open descriptor still reads it.
  exec 8<"$directory/log"
  trap stop_own_lab EXIT
  wait_until 30 lab_has_settled "$directory" || true
  [[ -e $directory/ready ]] || { cat <&8 >&2; die "the lab did not start"; }
  exec 8<&-

  warn_of_missing_controllers "$directory"
  enter_lab "$directory" lab cluster main >/dev/null
}

stop_own_lab() {
  trap '' INT TERM HUP
  kill "$KEEPER" 2>/dev/null || true
  wait "$KEEPER" || true
}

# enter_lab DIRECTORY CMD...
enter_lab() {
  local directory=$1 status=0 waiter
  shift
  # Ctrl-C reaches CMD from the terminal, and CMD decides what it means. As a background job
  # nsenter ignores it, and so stays to report the exit status.
  trap : INT QUIT
  nsenter --target "$(<"$directory/init.pid")" --mount --pid --net \
    env --chdir="$PWD" --default-signal=INT,QUIT \
    --unset={http,https,ftp,all,no}_proxy --unset={HTTP,HTTPS,FTP,ALL,NO}_PROXY \
    MUSTER_LAB="$directory" KUBECONFIG="$directory/clusters/main/admin.conf" KUBECACHEDIR="$directory/kubectl-cache" \
    PATH="$directory/bin:$CACHE/bin:$PATH" "$@" <&0 &
  waiter=$!
  while kill -0 $waiter 2>/dev/null; do wait $waiter || true; done
  wait $waiter || status=$?
  trap - INT QUIT
  return $status
}

run_in_new_lab() {
  local directory
  directory=$LABS/run-$(cut -c1-8 /proc/sys/kernel/random/uuid)
  unset MUSTER_LAB
  start_lab "$directory" $$
  enter_lab "$directory" "$@"
}

start_kept_lab() {
  check_name "${MUSTER_LAB_NAME:-kept}"
  unset MUSTER_LAB
  start_lab "$KEPT_LAB"
  trap - EXIT
}

require_kept_lab() {
  check_name "${MUSTER_LAB_NAME:-kept}"
  if ! is_held "$KEPT_LAB/alive" || [[ ! -e $KEPT_LAB/ready ]]; then
    die "lab '${KEPT_LAB##*/}' is not up"
  fi
}

run_in_kept_lab() {
  require_kept_lab
  enter_lab "$KEPT_LAB" "$@"
}

# forward_port PORT: the relay is among the lab's processes, and so ends with it, but is on the machine's network.
forward_port() {
  require_kept_lab
  [[ -z $(ss -Hltn "sport = :$1") ]] || die "port $1 is in use on this machine"
  nsenter --target "$(<"$KEPT_LAB/init.pid")" --mount --pid setsid --fork \
    socat "TCP-LISTEN:$1,bind=127.0.0.1,fork,reuseaddr" \
    "EXEC:nsenter --net=/proc/1/ns/net socat - TCP\\:127.0.0.1\\:$1" </dev/null &>/dev/null
}

kept_lab_is_gone() { ! is_held "$KEPT_LAB/alive" && [[ ! -e /proc/$1/fd/8 ]]; }

stop_kept_lab() {
  local keeper
  check_name "${MUSTER_LAB_NAME:-kept}"
  # Process ids in a lab's namespace name other processes than the recorded one.
  [[ ! -e ${MUSTER_LAB:-/nonexistent}/private/inside ]] || die "run 'lab down' outside the lab"
  [[ -d $LABS ]] || return 0
  if is_held "$KEPT_LAB/alive"; then
    keeper=$(<"$KEPT_LAB/keeper.pid")
    if [[ /proc/$keeper/fd/8 -ef $KEPT_LAB/alive ]]; then kill "$keeper"; fi
    wait_until 60 kept_lab_is_gone "$keeper" || die "lab '${KEPT_LAB##*/}' did not stop"
  fi
  exclusively "$LABS/.lock" sweep_dead_labs
}
