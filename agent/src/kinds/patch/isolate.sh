# shellcheck shell=sh disable=SC2154
# Runs a script outside sshd's cgroup, all of which an update of sshd may stop. `timeout` also
# starts a process group, so the script does not get the signal that then ends this shell.
# Inputs: script, seconds.
printf '%s\n' "$script" >"$scratch/patch"
systemd-run --scope --quiet --collect timeout --kill-after=10 "$seconds" sh "$scratch/patch"
exit $?
