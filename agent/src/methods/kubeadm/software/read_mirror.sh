# shellcheck shell=sh disable=SC2154
# Replies with a small file from the host's own mirror.
# Inputs: url; limit, the most bytes to reply with.
work=$(mktemp -d) || exit
trap 'rm -rf "$work"' EXIT

if output=$(download "$url" "$work/file" 2>&1); then
  say content "$(head -c "$limit" "$work/file" | base64 -w 0)"
else
  say error "$(printf '%s\n' "$output" | sed -n 's/^E: Failed to fetch [^ ]* *//p; s/^curl: //p' | head -n 1)"
fi
