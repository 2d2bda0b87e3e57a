# shellcheck shell=sh disable=SC2154
# put_keadm FILE PATH: renames a program. A keadm that Muster did not install keeps another name.
put_keadm() {
  if [ "$2" = /usr/local/bin/keadm ]; then
    if [ -e "$2" ] && [ ! -e "$state/keadm-installed" ]; then
      ln -f "$2" "$2.before-muster" || return
    fi
    : >"$state/keadm-installed" || return
  fi
  mv -f "$1" "$2"
}
