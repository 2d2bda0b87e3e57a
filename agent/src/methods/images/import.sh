# shellcheck shell=sh disable=SC2154
# Imports an image archive, then lists the runtime's images. With no archive, it only lists them.
# Inputs: runtime and its socket; archive and its sha256.
if [ "$runtime" = containerd ]; then
  load() { ctr ${socket:+--address "$socket"} --namespace k8s.io images import -; }
  list() { ctr ${socket:+--address "$socket"} --namespace k8s.io images list --quiet; }
else
  # CRI-O shares its images with podman.
  if [ "$runtime" = crio ]; then tool=podman; else tool=docker; fi
  load() { "$tool" load; }
  list() { "$tool" images --format '{{.Repository}}:{{.Tag}}'; }
fi

if [ -n "$archive" ]; then
  if [ "$(sha256sum <"$archive")" = "$sha256  -" ]; then
    output=$(gzip -dcf <"$archive" | load 2>&1) || echo "$output" | tail -n 5 | say_lines error
  fi
  rm -f "$archive"
  rmdir "$state/upload" 2>/dev/null
fi

if output=$(list 2>&1); then
  echo "$output" | say_lines image
else
  say error "$output"
fi
