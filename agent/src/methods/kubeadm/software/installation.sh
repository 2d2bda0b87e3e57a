# shellcheck shell=sh disable=SC2154
# Reports how the kubelet, kubeadm and kubectl are installed, and the room for another version.
# Input: directory, which holds what an earlier attempt has staged.

# Prints the service's program. The process knows best, since the unit may name a wrapper.
find_kubelet() {
  path=$(readlink "/proc/$(systemctl show kubelet -p MainPID --value)/exe")
  path=${path% (deleted)}
  case ${path##*/} in
    kubelet*) echo "$path" ;;
    *) systemctl show kubelet -p ExecStart --value | sed -n '1s/^{ path=\([^;]*\) ;.*/\1/p' ;;
  esac
}

# Prints the manager, name, version, state and vendor of the package that owns a file, if one does.
owner_of() {
  if has dpkg-query && owner=$(dpkg-query --search "$1"); then
    case $owner in
      *diversion*) echo 'dpkg|a diversion' ;;
      *) dpkg-query --show -f 'dpkg|${Package}|${Version}|${db:Status-Status}|${Maintainer}' "${owner%%:*}" ;;
    esac
  elif has rpm && owner=$(rpm -qf --qf 'rpm|%{NAME}|%{VERSION}-%{RELEASE}|installed|%{VENDOR}\n' "$1"); then
    echo "$owner"
  fi
}

# say_program NAME PATH
say_program() {
  path=$(readlink -f "$2") && [ -f "$path" ] || return 0
  say "$1" "$path"
  say "$1_size" "$(stat -c %s "$path")"
  say "$1_owner" "$(owner_of "$path" 2>/dev/null)"
  [ -w "${path%/*}" ] || say "$1_read_only" yes
}

# say_space KEY DIRECTORY STAGED_FILE...: says a file system, its free blocks, their size, and the KiB staged.
say_space() {
  key=$1 place=$2
  shift 2
  say "$key" "$(stat -L -c %d "$place") $(stat -f -c '%a %S' "$place") $(du -sck "$@" 2>/dev/null | tail -n 1 | cut -f1)"
}

kubelet=$(find_kubelet 2>/dev/null)
beside=${kubelet%/*}
say_program kubelet "$kubelet"
if [ -f "$beside/kubeadm" ]; then say_program kubeadm "$beside/kubeadm"; else say_program kubeadm "$(command -v kubeadm)"; fi
if [ -f "$beside/kubectl" ] && [ ! -L "$beside/kubectl" ]; then
  say_program kubectl "$beside/kubectl"
  say kubectl_version "$(timeout 20 "$beside/kubectl" version --client 2>/dev/null | grep -Eo 'v1\.[0-9]+\.[0-9]+' | head -n 1)"
  say kubelet_version "$("$kubelet" --version 2>/dev/null | cut -d' ' -f2)"
fi

if has dnf; then say has_dnf yes; fi
if [ -e "$state" ]; then say_space state_space "$state" "$directory"; else say_space state_space /var/lib "$directory"; fi
say_space program_space "$beside/" "$beside"/.kube*.muster-new

for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources /etc/yum.repos.d/*.repo; do
  grep -qs 'stable:\?/v1\.' "$file" || continue
  path=$(readlink -f "$file")
  grep -iE '^[[:space:]]*(deb[[:space:]]|URIs:|Signed-By:|baseurl)' "$file" | while IFS= read -r line; do
    say source "$path|$line"
  done
done
