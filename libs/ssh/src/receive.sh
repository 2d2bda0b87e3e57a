# shellcheck shell=sh disable=SC2154
# Says how much of a file the host has, and reads exactly the rest from the standard input.
# The shell must exit if this fails, or else it would run the unread bytes as commands.
# Inputs: path, size, marker.
umask 077
if [ -d "${path%/*}" ]; then
  # Whoever owned the directory could have root write through a link.
  chown 0 "${path%/*}" || exit
  [ ! -L "$path" ] || rm "$path" || exit
else
  mkdir -p "${path%/*}" || exit
fi

offset=0
if [ -e "$path" ]; then
  offset=$(stat -c %s "$path") || exit
fi
if [ "$offset" -gt "$size" ]; then
  rm "$path" || exit
  offset=0
fi
echo "$marker$offset"

# Each byte goes to its own position, so a dd of a broken connection can't damage the file later.
dd of="$path" bs=65536 seek="$offset" count=$((size - offset)) \
  iflag=count_bytes,fullblock oflag=seek_bytes conv=notrunc status=none || exit
[ "$(stat -c %s "$path")" = "$size" ]
