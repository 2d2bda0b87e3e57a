# shellcheck shell=sh disable=SC2034
# Runs ahead of every script.
state=/var/lib/muster
edge_config=/etc/kubeedge/config/edgecore.yaml

say() { printf '%s=%s\n' "$1" "$2"; }
say_lines() { while IFS= read -r line || [ -n "$line" ]; do say "$1" "$line"; done; }
has() { command -v "$1" >/dev/null 2>&1; }
content() { [ ! -e "$1" ] || cat "$1" 2>/dev/null || true; }
# say_first KEY FILE: its first line. Starting a process is most of what a script costs.
say_first() { line=; read -r line 2>/dev/null <"$2" || true; say "$1" "$line"; }

# edge_setting MODULE KEY: a value in edgecore.yaml, where several modules have keys of one name.
edge_setting() { content "$edge_config" | sed -n "/^ *$1:/,\$ s/^ *$2: *//p" | head -n 1 | tr -d "\"'"; }
