# shellcheck shell=sh disable=SC2154
# In: marker, replaces, commands. wait.sh follows it, and lets go of the lock by opening it anew.
set -e
if [ "$(content "$state/marker")" = "$marker" ]; then
  say started earlier
  exit
fi

has flock || { echo "the host lacks flock" >&2; exit 127; }
umask 077
mkdir -p "$state" /run/muster
exec 9>>"$state/lock"
flock --wait 2 9 || exit 0
[ "$(content "$state/marker")" = "$replaces" ] || exit 0

printf '%s\n' "$commands" >/run/muster/commands
rm -f "$state/status" "$state/ready"
: >"$state/output"
printf '%s\n' "$marker" >"$state/marker.new"
sync "$state/marker.new"
mv "$state/marker.new" "$state/marker"
sync "$state"

# It inherits the lock, which the kernel frees however it ends.
# shellcheck disable=SC2016
setsid sh -c '
  (umask 022 && cd / && exec timeout --kill-after=10 900 sh /run/muster/commands) >"$1/output" 2>&1
  status=$?
  rm -rf /run/muster
  echo "$status" >"$1/status"
  sync "$1/status"
' muster "$state" </dev/null >/dev/null 2>&1 &
say started now
