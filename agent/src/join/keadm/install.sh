# shellcheck shell=sh disable=SC2154
# In: sha256, member, archive. With no archive it only checks what is installed.
keadm=/usr/local/bin/keadm
is_right() { [ -x "$1" ] && [ "$(sha256sum <"$1")" = "$sha256  -" ]; }

if is_right "$keadm"; then
  say installed already
elif [ -n "$archive" ]; then
  new=$keadm.muster.$$
  { mkdir -p /usr/local/bin && tar -xzOf "$archive" -- "$member" >"$new" && chmod 755 "$new"; } 2>&1 | say_lines complaint
  is_right "$new" && sync "$new" && mv -f "$new" "$keadm" && say installed now
  rm -f "$new"
fi
if [ -n "$archive" ]; then
  rm -f "$archive"
  rmdir "$state/upload" 2>/dev/null
fi

if answer=$("$keadm" version -o short 2>&1); then say runs yes; else say complaint "$answer"; fi
