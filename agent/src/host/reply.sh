# shellcheck shell=sh
# Runs ahead of every script that replies.

# say KEY VALUE: adds a line to the reply.
say() { printf '%s=%s\n' "$1" "$2"; }
# say_lines KEY: says each line of the standard input.
say_lines() { while IFS= read -r line || [ -n "$line" ]; do say "$1" "$line"; done; }
# say_first KEY FILE: says the file's first line, without the cost of starting a process.
say_first() {
  line=
  read -r line 2>/dev/null <"$2" || true
  say "$1" "$line"
}
