# shellcheck shell=sh disable=SC2154
# Has the runtime pull the installation image, unless it has it. keadm asks over CRI, so the
# runtime's own mirrors and proxy apply.
# Inputs: keadm, its path; arguments, as quoted words.
eval "set -- $arguments"
if ! output=$("$keadm" "$@" 2>&1 </dev/null); then
  say failed yes
  printf '%s\n' "$output" | grep -E '^Error|rpc error' | tail -n 3 | say_lines error
fi
