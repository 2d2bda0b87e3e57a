# shellcheck shell=sh disable=SC2154
# Installs keadm from its release archive. With no archive, it only checks the installed one.
# Inputs: archive and archive_sha256; member, keadm's path in the archive; sha256, of keadm itself;
#   keadm, where to put it.
has_hash() { [ "$(sha256sum <"$1")" = "$2  -" ]; }

# Only the archive is hashed: it is a third of the program's size, and gzip checks what it unpacks.
unpack_via() {
  has_hash "$archive" "$archive_sha256" &&
    { [ -d /usr/local/bin ] || mkdir -p /usr/local/bin; } &&
    tar -xzOf "$archive" -- "$member" >"$1" &&
    chmod 755 "$1" &&
    sync "$1" &&
    put_keadm "$1" "$keadm"
}

if [ -z "$archive" ]; then
  { [ -x "$keadm" ] && has_hash "$keadm" "$sha256"; } || exit 0
  say installed already
else
  temporary=$keadm.muster.$$
  if errors=$(unpack_via "$temporary" 2>&1); then
    say installed now
  else
    printf %s "$errors" | say_lines error
  fi
  rm -f "$temporary" "$archive"
  rmdir "$state/upload" 2>/dev/null
fi

if output=$("$keadm" version -o short 2>&1); then
  say runs yes
else
  say error "$output"
fi
