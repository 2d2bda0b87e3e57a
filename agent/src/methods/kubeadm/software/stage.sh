# shellcheck shell=sh disable=SC2154
# Prepares all that the installer needs, so that it neither downloads nor needs much disk space.
# Inputs: key, for the keyring; installer and installer_path; and those of programs.sh.

# Takes the selected program out of its new package.
unpack_new() {
  package=$directory/new/$name.$format
  case $format in
    deb) dpkg-deb --fsys-tarfile "$package" | tar -xO --wildcards "*/bin/$name" ;;
    rpm) rpm2archive - <"$package" | tar -xzO --wildcards "*/bin/$name" ;;
  esac >"$new.partial"
  commit "$new.partial" "$new"
}

# copy_installed_files TREE: leaves out the settings that a user has changed. If they were in the
# package, dpkg would take them for its defaults, and overwrite them in the next upgrade.
copy_installed_files() {
  : >"$1/changed"
  dpkg-query --show -f '${Conffiles}\n' "$name" | while read -r file md5 flag; do
    [ -n "$file" ] || continue
    if [ -z "$flag" ] && [ -f "$file" ] && [ "$(md5sum <"$file")" = "$md5  -" ]; then
      echo "$file" >>"$1/DEBIAN/conffiles"
    else
      echo "$file" >>"$1/changed"
    fi
  done

  dpkg-query --listfiles "$name" | grep '^/' | grep -vxFf "$1/changed" | while IFS= read -r file; do
    if [ -d "$file" ]; then
      mkdir -p "$1$file"
    elif [ -e "$file" ] || [ -L "$file" ]; then
      ln -P "$file" "$1$file" 2>/dev/null || cp -a "$file" "$1$file"
    fi
  done
  rm "$1/changed"
}

# Packs the installed version of the selected program, which a repository may no longer have.
pack_old() {
  package=$directory/old/$name.deb
  installed=$(dpkg-query --show -f '${Version}' "$name")
  [ "$(dpkg-deb --field "$package" Version 2>/dev/null)" != "$installed" ] || return 0

  tree=$directory/tree
  rm -rf "$tree"
  mkdir -p "$tree/DEBIAN"
  copy_installed_files "$tree"
  for file in $(dpkg-query --control-list "$name"); do
    [ "$file" = conffiles ] || dpkg-query --control-show "$name" "$file" >"$tree/DEBIAN/$file"
    case $file in pre* | post* | config) chmod 755 "$tree/DEBIAN/$file" ;; esac
  done
  dpkg-query --status "$name" |
    awk '/^[^ ]/ { is_kept = $1 !~ /^(Status|Conffiles|Config-Version):/ } is_kept' >"$tree/DEBIAN/control"

  dpkg-deb -Znone --nocheck --build "$tree" "$package.partial" >/dev/null
  commit "$package.partial" "$package"
  rm -rf "$tree"
}

# apt reads a key as text only from a file whose name ends in .asc.
write_key() {
  case $keyring in
    *.asc) printf '%s\n' "$key" ;;
    *) printf '%s\n' "$key" | grep -E '^[A-Za-z0-9+/]+=*$' | base64 -d ;;
  esac >"$directory/new/key"
}

rm -rf "$directory/changed" "$installer_path"
mkdir -p "$directory/new" "$directory/old" "$directory/changed"

for name in $names; do
  select_program "$name"
  [ -z "$format" ] || unpack_new
  [ "$format" != deb ] || pack_old
  chown --reference="$path" "$new"
  chmod --reference="$path" "$new"
  chcon --reference="$path" "$new" 2>/dev/null || true

  # A second name keeps the old program, whatever takes its place.
  rm -f "$old"
  ln "$path" "$old"
done
[ -z "$keyring" ] || write_key

printf '%s\n' "$installer" >"$installer_path.partial"
sync -f "$directory" "$kubelet" "$kubeadm"
commit "$installer_path.partial" "$installer_path"

select_program kubeadm
say kubeadm "$("$new" version -o short 2>&1 | tail -n 1)"
select_program kubelet
say kubelet "$("$new" --version 2>&1 | tail -n 1)"
say staged_kubelet "$new"
