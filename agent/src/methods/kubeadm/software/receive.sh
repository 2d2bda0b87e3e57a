# shellcheck shell=sh disable=SC2154
# Verifies a file, and moves it to its place. With neither archive nor url, it only checks the one that is there.
#
# Inputs:
#   archive, url   the upload, or where on the host's own mirror the file is
#   target, mode   its path and its permissions
#   sha256         its checksum, if that is known
#   key, package   for an RPM package, the key that must have signed it, and its name and version

is_signed() (
  keys=$(mktemp -d) || exit
  trap 'rm -rf "$keys"' EXIT
  printf '%s\n' "$key" >"$keys/key"
  rpmkeys --dbpath "$keys" --import "$keys/key" || exit

  # A package with no signature at all has the status 0 too.
  rpmkeys --dbpath "$keys" --checksig "$1" | grep -q 'signatures OK' && exit
  rpmkeys --dbpath "$keys" --checksig --verbose "$1"
  echo "it is not signed with the repository's key"
  exit 1
)

is_intact() {
  if [ -n "$sha256" ] && [ "$(sha256sum <"$1")" != "$sha256  -" ]; then
    echo 'it does not match its checksum'
    return 1
  fi
  [ -n "$key" ] || return 0
  is_signed "$1" || return
  found=$(rpm -qp --nosignature --qf '%{NAME}-%{VERSION}-%{RELEASE}' "$1")
  [ "$found" = "$package" ] || { echo "it is the package $found" && return 1; }
}

# The upload is copied: a broken connection may still have it open, and it could then not be run.
fetch() {
  mkdir -p "${target%/*}" || return
  if [ -n "$url" ]; then download "$url" "$1"; else cat "$archive" >"$1"; fi
}

if [ -z "$archive$url" ]; then
  if [ -f "$target" ] && is_intact "$target" >/dev/null 2>&1; then say received yes; fi
  exit 0
fi

umask 022
partial=$target.partial
if ! errors=$(fetch "$partial" 2>&1); then
  say not_fetched yes
elif errors=$(is_intact "$partial" 2>&1); then
  chmod "$mode" "$partial" && sync "$partial" && mv -f "$partial" "$target" && say received yes
fi
# The URL of a mirror may hold a password.
printf %s "$errors" | sed 's|//[^/ ]*@|//|g' | say_lines error
rm -f "$partial" ${archive:+"$archive"}
rmdir "$state/upload" 2>/dev/null || true
