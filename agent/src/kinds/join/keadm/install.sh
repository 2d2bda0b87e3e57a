# shellcheck shell=sh disable=SC2154
# In: sha256, archive_sha256, member, archive. With no archive it only checks what is installed.
keadm=/usr/local/bin/keadm
has_hash() { [ "$(sha256sum <"$1")" = "$2  -" ]; }

if [ -z "$archive" ]; then
  { [ -x "$keadm" ] && has_hash "$keadm" "$sha256"; } || exit 0
  say installed already
else
  new=$keadm.muster.$$
  # The archive is a third of the program's size, and gzip checks what it unpacks.
  if complaints=$({
    has_hash "$archive" "$archive_sha256" && mkdir -p /usr/local/bin && tar -xzOf "$archive" -- "$member" >"$new" &&
      chmod 755 "$new" && sync "$new" && mv -f "$new" "$keadm"
  } 2>&1); then say installed now; else printf %s "$complaints" | say_lines complaint; fi
  rm -f "$new" "$archive"
  rmdir "$state/upload" 2>/dev/null
fi

if answer=$("$keadm" version -o short 2>&1); then say runs yes; else say complaint "$answer"; fi
