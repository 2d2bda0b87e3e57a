# shellcheck shell=sh disable=SC2154
if [ -e "$state/marker" ] && [ ! -e "$state/ready" ]; then
  : >"$state/ready" && sync "$state"
fi
