# shellcheck shell=sh disable=SC2154
# In: runtime, socket, sha256, archive. With no archive it only lists the images.
case $runtime in
  containerd)
    load() { ctr ${socket:+--address "$socket"} --namespace k8s.io images import -; }
    list() { ctr ${socket:+--address "$socket"} --namespace k8s.io images list --quiet; }
    ;;
  *)
    # CRI-O shares its images with podman.
    if [ "$runtime" = crio ]; then tool=podman; else tool=docker; fi
    load() { "$tool" load; }
    list() { "$tool" images --format '{{.Repository}}:{{.Tag}}'; }
    ;;
esac

if [ -n "$archive" ]; then
  if [ "$(sha256sum <"$archive")" = "$sha256  -" ]; then
    answer=$(gzip -dcf <"$archive" | load 2>&1) || echo "$answer" | tail -n 5 | say_lines complaint
  fi
  rm -f "$archive"
  rmdir "$state/upload" 2>/dev/null
fi
if answer=$(list 2>&1); then echo "$answer" | say_lines image; else say complaint "$answer"; fi
