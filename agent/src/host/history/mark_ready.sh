# shellcheck shell=sh disable=SC2154
# Records that the join in the marker has succeeded.
if [ -e "$state/marker" ] && [ ! -e "$state/ready" ]; then
  : >"$state/ready" && sync "$state"
fi
