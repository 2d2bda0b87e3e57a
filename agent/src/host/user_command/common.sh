# shellcheck shell=sh disable=SC2154,SC2034
# What the scripts for a user's command share.
# Inputs: runs, id, interpreter.

# The start of the names of the command's files. They are in memory, so a full disk does no harm.
run=$runs/muster-exec.$id

# tell WORD...: writes a line that can't be mistaken for base64.
tell() { printf ':%s\n' "$*"; }

# read_value FILE: sets `value` to the file's first line, and fails if that is empty.
read_value() { read -r value 2>/dev/null <"$1" && [ -n "$value" ]; }

# require_tools: ends the script if the host lacks a program that it needs.
require_tools() {
  for tool in flock setsid timeout base64 tee; do
    has "$tool" || { tell missing "$tool"; exit; }
  done
  has "$interpreter" || { tell no-interpreter; exit; }
}
