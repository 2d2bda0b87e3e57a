# shellcheck shell=sh disable=SC2154
# Reports what Muster has done on the host. recheck.sh must follow the rest of the facts.
# Inputs: config_paths and services, each with one word for each join method.

# A join whose node has registered, or that someone else has joined over, is not a failed one.
was_member() {
  [ ! -e "$state/ready" ] || return 0
  [ -n "$marker" ] || return 1

  # shellcheck disable=SC2086
  [ -z "$(find $config_paths -newer "$state/status" 2>/dev/null)" ] || return 0

  set --
  for service in $services; do set -- "$@" "--unit=$service"; done
  since=@$(stat -c %Y "$state/marker")
  timeout 20 journalctl "$@" --since="$since" --output=cat --quiet 2>/dev/null |
    grep -q 'Successfully registered node'
}

is_locked() {
  [ -e "$state/lock" ] && ! flock --shared --nonblock "$state/lock" true
}

marker=$(content "$state/marker")
say marker "$marker"
if is_locked; then
  say busy yes
fi
if was_member; then
  say was_member yes
fi
for phase in "$state"/tasks/*/armed "$state"/tasks/*/restoring; do
  task=${phase%/*}
  [ ! -e "$phase" ] || say unconfirmed_upgrade "${task##*/}"
done
