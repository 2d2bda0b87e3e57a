# shellcheck shell=sh disable=SC2154
# Sends a command's output from its start, in base64, and then its exit status.

[ -e "$run.stderr" ] || { tell gone; exit; }
exec 3<"$run.stdout" 4<"$run.stderr" 8<"$run.lock"

# Each descriptor keeps its position, so only new output is sent.
send() {
  [ ! -s "$run.stdout" ] || { tell stdout; base64 <&3; }
  [ ! -s "$run.stderr" ] || { tell stderr; base64 <&4; }
}

is_running() {
  ! read_value "$run.status" && read_value "$run.group" && [ -e "/proc/$value" ]
}

# A daemon that the command leaves behind keeps the output open, and so the lock. It is not waited for.
rounds_since_end=0
until flock -s -w 0.5 8; do
  send
  tell running
  if is_running; then rounds_since_end=0; else rounds_since_end=$((rounds_since_end + 1)); fi
  [ "$rounds_since_end" -lt 2 ] || break
done

send
for stream in stdout stderr; do
  if read_value "$run.$stream-error"; then tell cut "$stream"; fi
done
status=
read -r status 2>/dev/null <"$run.status"
tell ended "$status"
