# shellcheck shell=sh disable=SC2154
[ -e "$state/lock" ] || exit 0
exec 9<"$state/lock"
if flock --shared --wait 20 9; then
  say_first marker "$state/marker"
  say_first status "$state/status"
  [ ! -s "$state/output" ] || tail -n 15 "$state/output" 2>/dev/null | cut -c 1-2000 | say_lines output
else
  say busy yes
fi
