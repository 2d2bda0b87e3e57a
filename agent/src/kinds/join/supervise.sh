# shellcheck shell=sh disable=SC2154
# Runs a join script, and stops it if the node's service is in a crash loop.
# Inputs:
#   join           the script
#   service        the node's service
#   config         the last file that the join writes before it starts that service
#   crash_status   the status to exit with after a crash loop
#   direct_hosts   the cluster's hosts that need no proxy, separated by commas
#   runtime_units  the units that must start at boot
#   kept_files     the files that the join overwrites

# A login brings the proxy variables of /etc/environment, which Go programs obey.
if [ -n "$direct_hosts" ]; then
  NO_PROXY="${NO_PROXY:-$no_proxy},$direct_hosts"
  export NO_PROXY no_proxy="$NO_PROXY"
fi
for unit in $runtime_units; do
  systemctl --quiet enable "$unit" || true
done
for file in $kept_files; do
  cp -p --backup=numbered "$file" "$file.before-muster" || exit
done

# It holds the token. printf is a builtin, so the token is in no process's arguments.
(umask 077 && printf '%s\n' "$join" >"$scratch/join.sh")

# timeout passes a signal on to all of the script's processes.
timeout 890 sh "$scratch/join.sh" &
join_process=$!

(
  # Until the join has configured it, a packaged kubelet is in a crash loop by design.
  until [ -e "$config" ] && [ -n "$(find "$config" -newer "$scratch/join.sh")" ] && wait_for_crash_loop; do
    [ -e "$scratch/join.sh" ] || exit
    sleep 1
  done
  : >"$scratch/crashed"
  kill "$join_process"
) 9>&- >/dev/null 2>&1 &
watcher=$!

wait "$join_process" 2>/dev/null
status=$?
kill "$watcher" 2>/dev/null
[ ! -e "$scratch/crashed" ] || exit "$crash_status"
exit "$status"
