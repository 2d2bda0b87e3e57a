# shellcheck shell=sh disable=SC2154
# Downloads the updates that forecast.sh has found.
open_work || exit
if say_failure error download; then
  sync -f "$work"
  : >"$work/downloaded"
fi
