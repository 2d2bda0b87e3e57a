# shellcheck shell=sh disable=SC2154,SC2086,SC2317
# In: boundary, most (bytes of a file), lines (of a journal), minutes (empty for all). It writes nothing on the host.
exec 3>&1

# take FILE COMMAND...
take() {
  printf '\n%s file %s\n' "$boundary" "$1"
  shift
  said=$({ { "$@" || echo "(exit status $?)" >&2; } | head -c "$most" >&3; } 2>&1 | tail -n 2 | tr '\n' ' ')
  printf '\n%s end %s\n' "$boundary" "$said"
}

# end_of COMMAND...: it runs twice, since tail would hold all that it keeps in memory.
end_of() {
  size=$("$@" 2>/dev/null | head -c 4294967296 | wc -c)
  { "$@" || echo "(exit status $?)" >&2; } | tail -c "+$((size > most ? size - most + 1 : 1))"
}

# With --since, --lines would keep the oldest.
if [ -n "$minutes" ]; then span=--since=-${minutes}min; else span=--lines=$lines; fi
journal() { end_of journalctl --no-pager --quiet --output=short-precise "$span" "$@"; }
briefly() { if has timeout; then timeout 20 "$@"; else "$@"; fi; }
versions() {
  uname -a
  content /etc/os-release
  for tool in containerd crio runc crictl edgecore cloud-init; do ! has $tool || briefly $tool --version || true; done
  ! has kubeadm || kubeadm version
  ! has keadm || keadm version
}

take versions.txt versions
if has edgecore || [ -e "$edge_config" ]; then
  take edgecore.log journal --unit=edgecore.service
else
  take kubelet.log journal --unit=kubelet.service
  take kubelet-version.txt briefly kubelet --version
fi
take containerd.log journal --unit=containerd.service
take containerd-info.txt briefly crictl info
! has crio || take crio.log journal --unit=crio.service
take kern.log journal --dmesg
for name in cloud-init.log cloud-init-output.log; do
  [ ! -e /var/log/$name ] || take $name tail -c "$most" /var/log/$name
done
take journal.log journal
find -L /var/log/pods -type f ${minutes:+-mmin -$minutes} 2>/dev/null | while IFS= read -r path; do
  name=${path#/var/log/}
  case $path in
    *.gz) take "${name%.gz}" end_of gzip -dc "$path" ;;
    *) take "$name" tail -c "$most" "$path" ;;
  esac
done
printf '\n%s done\n' "$boundary"
