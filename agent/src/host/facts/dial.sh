# shellcheck shell=sh disable=SC2154
# Tries to open TCP connections, all at once and while the other facts are read.
# Input: addresses, with a line of HOST PORT for each.

dial() {
  if has bash; then
    # shellcheck disable=SC2016
    timeout 5 bash -c ': </dev/tcp/$0/$1' "$1" "$2"
  else
    timeout 5 nc -z "$1" "$2"
  fi
}

# Says the port, the exit status and the cause of a failure.
say_dialed() {
  error=$(dial "$1" "$2" 2>&1 </dev/null)
  say dialed "$2 $? ${error##*: }"
}

if has timeout && { has bash || has nc; }; then
  printf '%s\n' "$addresses" | {
    while read -r host port && [ -n "$host" ]; do
      say_dialed "$host" "$port" &
    done
    wait
  } &
fi
