# shellcheck shell=sh disable=SC2154
# Installs the staged software, or restores the old. It needs no network, and starts no service.
# Each command is safe to repeat, wherever a power cut has stopped it.
#
#   install-kubeadm   switches the repository, and installs kubeadm
#   install-kubelet   installs the kubelet, and kubectl
#   restore           undoes both
#   discard           deletes what was staged
#
# Inputs: source_file, old_minor and new_minor, to switch the repository; and those of programs.sh.
changed=$directory/changed
lock_seconds=120

# With this, systemctl ignores a package's script that would restart the kubelet.
export SYSTEMD_OFFLINE=1 DEBIAN_FRONTEND=noninteractive

# when_unlocked COMMAND...: runs dpkg or rpm, neither of which waits for its lock.
when_unlocked() {
  waited=0
  until output=$("$@" 2>&1 </dev/null); do
    case $waited:$output in
      "$lock_seconds":*) ;;
      *'locked by'* | *'transaction lock'*) waited=$((waited + 1)) && sleep 1 && continue ;;
    esac
    printf '%s\n' "$output" >&2
    return 1
  done
}

set_selection() { dpkg --set-selections <"$changed/$name"; }

# install_package new|old: for the selected program. Installing a package lifts its hold.
install_package() {
  package=$directory/$1/$name.$format
  if [ "$format" = deb ]; then
    when_unlocked dpkg --force-confold --install "$package"
    when_unlocked set_selection
  else
    # The signature has been verified, and the key in rpm's own database may be an expired copy.
    when_unlocked rpm --upgrade --force --nosignature "$package"
  fi
}

# put_program FILE: gives FILE the name of the selected program too.
put_program() {
  [ "$(stat -c %d:%i "$1")" != "$(stat -c %d:%i "$path" 2>/dev/null)" ] || return 0
  rm -f "$new.link"
  ln "$1" "$new.link"
  commit "$new.link" "$path"
}

# install_program NAME: first notes that the program is being changed, and whether it is held.
install_program() {
  select_program "$1"
  if [ ! -e "$changed/$name" ]; then
    if [ "$format" = deb ]; then dpkg --get-selections "$name"; fi >"$changed/partial"
    commit "$changed/partial" "$changed/$name"
  fi
  if [ -n "$format" ]; then install_package new; else put_program "$new"; fi
}

# save_file FILE NAME: keeps a copy of the original.
save_file() {
  [ ! -e "$changed/$2" ] || return 0
  cp -p "$1" "$changed/partial"
  commit "$changed/partial" "$changed/$2"
}

# write_file FILE: replaces its content with standard input. Package managers ignore the temporary name.
write_file() {
  file=$(readlink -f "$1")
  temporary=${file%/*}/.muster-partial
  cp -p "$file" "$temporary"
  cat >"$temporary"
  commit "$temporary" "$file"
}

switch_repository() {
  if [ -f "$source_file" ]; then
    save_file "$source_file" source
    sed -E "s#(/core:?/stable:?/)$old_minor/#\\1$new_minor/#g" "$changed/source" | write_file "$source_file"
  fi
  if [ -f "$keyring" ]; then
    save_file "$keyring" key
    write_file "$keyring" <"$directory/new/key"
  fi
}

# restore_file FILE NAME
restore_file() {
  [ -e "$changed/$2" ] || return 0
  write_file "$1" <"$changed/$2"
  rm "$changed/$2"
}

# The programs come first. That needs no lock and no space, so the node can run even if the rest fails.
restore() {
  for name in $names; do
    select_program "$name"
    [ ! -e "$changed/$name" ] || put_program "$old"
  done
  restore_file "$source_file" source
  restore_file "$keyring" key

  for name in $names; do
    [ -e "$changed/$name" ] || continue
    [ -z "$format" ] || install_package old
    sync -f "$directory" "$kubelet"
    rm "$changed/$name"
  done
}

discard() {
  for name in $names; do
    select_program "$name"
    rm -f "$new" "$new.link" "$new.partial" "$old"
  done
  rm -rf "$directory"
}

case ${1:-} in
  install-kubeadm)
    switch_repository
    install_program kubeadm
    ;;
  install-kubelet)
    install_program kubelet
    [ -z "$kubectl" ] || install_program kubectl
    # rpm does not write its files to the disk by itself.
    [ "$format" != rpm ] || sync -f "$kubelet"
    ;;
  restore) restore ;;
  discard) discard ;;
  *) echo 'usage: installer install-kubeadm|install-kubelet|restore|discard' >&2 && exit 2 ;;
esac
