# shellcheck shell=sh disable=SC2154
# Reports what a patch would install. It writes only to $work.
# Inputs: id, of the run's first installation; dry_run, not empty to leave no file behind.
say manager "$manager"
[ -n "$manager" ] || exit 0
if [ -e "$state/tasks/$id" ]; then
  say begun yes
  exit
fi
if [ -e /run/ostree-booted ] || [ ! -w /usr/bin ]; then
  say read_only yes
  exit
fi

if [ -n "$dry_run" ]; then
  work=$(mktemp -d /var/tmp/muster.XXXXXX) || exit
  trap 'rm -rf $work' EXIT
  trap 'exit 1' HUP INT PIPE TERM
  # apt downloads as a user of its own.
  chmod 755 "$work"
else
  open_work || exit
fi

"${manager}_unfinished" | say_lines unfinished
say_failure refresh_error refresh
if say_failure error simulate; then
  grep -v '^Conf ' "$work/output" | say_lines plan
  [ "$manager" = apt ] || dnf_installed | say_lines installed
fi
