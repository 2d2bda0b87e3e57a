# shellcheck shell=sh disable=SC2154
# Gives keadm a sudo that just runs the command. keadm calls sudo even as root, and the host's may
# be missing or may want a terminal.
mkdir -p "$state/bin"
# shellcheck disable=SC2016
printf '#!/bin/sh\n[ "$1" != -E ] || shift\nexec "$@"\n' >"$state/bin/sudo"
chmod 700 "$state/bin/sudo"
PATH=$state/bin:$PATH
