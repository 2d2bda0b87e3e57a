# shellcheck shell=sh disable=SC2034
# Runs ahead of every script of a patch. apt.sh and dnf.sh follow it, and each defines these
# functions, with its own name as their prefix:
#
#   installed   prints "NAME VERSION" for each package
#   unfinished  prints the packages that an interrupted run has left half installed
#   refresh     reads the host's sources into $work, and fails if one can't be read
#   simulate    prints what `install` would do
#   download    puts the updates in $work
#   install     installs them
#
# Input: kubernetes, the patterns of the packages that must not change.
set -f
umask 022
export LC_ALL=C

manager=
if has apt-get; then manager=apt; elif has dnf; then manager=dnf; fi

# A patch has its own package lists and downloads. So the host's daily refresh or cleanup can
# neither lock them nor change what is installed after the drain.
work=/var/cache/muster-patch

# open_work: creates that directory, and waits for a script whose connection has broken.
open_work() { mkdir -p $work && exec 8<$work && flock 8; }

# say_failure KEY FUNCTION: runs one of the functions above. If it fails, says its last lines.
say_failure() {
  "${manager}_$2" >$work/output 2>&1 </dev/null && return
  { echo "$manager failed" && tail -n 200 $work/output | cut -c 1-2000; } | say_lines "$1"
  return 1
}
