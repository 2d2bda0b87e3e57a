# shellcheck shell=sh disable=SC2086,SC2154
# Unpacks a copy of a repository's index into a temporary directory. The package manager's part follows.
#
# Inputs:
#   index      for each file, its path and its content in base64
#   key        the repository's key
#   keyring    for apt, a file of the host's to use in place of that key
#   wanted     for each package, NAME=VERSION. A version may leave out its revision
set -f
umask 022
work=$(mktemp -d /var/tmp/muster.XXXXXX) || exit
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT PIPE TERM

mkdir -p "$work/repository/repodata" || exit
printf '%s\n' "$key" >"$work/key.asc"
set -- $index
while [ $# -gt 1 ]; do
  printf %s "$2" | base64 -d >"$work/repository/$1" || exit
  shift 2
done

# give_up REASON: replies with the reason and the end of the last command's output, and ends the script.
give_up() {
  say failed "$1"
  tail -n 15 "$work/output" | sed "s|file:/*$work/repository||; s|$work/||g" | cut -c 1-500 | say_lines output
  exit 0
}
