# shellcheck shell=sh disable=SC2154,SC2086,SC2317
# Prints a machine's logs to standard output, each file between two boundary lines.
# It writes nothing on the machine.
#
# Inputs: boundary, max_bytes (of a file), max_lines (of a journal), minutes (empty for all).
exec 3>&1

# emit FILE COMMAND...: prints the command's output as FILE. If the command fails, the closing
# line holds its last error and its exit status.
emit() { emit_as file "$@"; }
# emit_as DIRECTIVE FILE COMMAND...: the same, with a choice of the word in the opening line.
emit_as() {
  printf '\n%s %s %s\n' "$boundary" "$1" "$2"
  shift 2
  errors=$({ { "$@" || echo "(exit status $?)" >&2; } | head -c "$max_bytes" >&3; } 2>&1 |
    tail -n 2 | tr '\n' ' ')
  printf '\n%s end %s\n' "$boundary" "$errors"
}

# end_of COMMAND...: prints the last max_bytes of its output. The command runs twice, since tail
# would otherwise hold all of that in memory.
end_of() {
  size=$("$@" 2>/dev/null | head -c 4294967296 | wc -c)
  { "$@" || echo "(exit status $?)" >&2; } |
    tail -c "+$((size > max_bytes ? size - max_bytes + 1 : 1))"
}

# With --since, --lines would keep the oldest.
if [ -n "$minutes" ]; then
  span=--since=-${minutes}min directive="file"
else
  span=--lines=$max_lines directive="tail"
fi
# emit_journal FILE FLAG...
emit_journal() {
  name=$1
  shift
  emit_as "$directive" "$name" end_of journalctl --no-pager --quiet --output=short-precise "$span" "$@"
}
with_timeout() { if has timeout; then timeout 20 "$@"; else "$@"; fi; }
versions() {
  uname -a
  content /etc/os-release
  for tool in containerd crio runc crictl edgecore cloud-init; do
    ! has $tool || with_timeout $tool --version || true
  done
  ! has kubeadm || kubeadm version
  ! has keadm || keadm version
}
# kubeadm's package has not brought crictl since 1.32, but every containerd comes with ctr.
runtime_info() {
  if has crictl; then
    with_timeout crictl info
  else
    with_timeout ctr version && with_timeout ctr plugins ls &&
      with_timeout ctr --namespace k8s.io tasks ls
  fi
}

emit versions.txt versions
if has edgecore || [ -e /etc/kubeedge/config/edgecore.yaml ]; then
  emit_journal edgecore.log --unit=edgecore.service
else
  emit_journal kubelet.log --unit=kubelet.service
  emit kubelet-version.txt with_timeout kubelet --version
fi
emit_journal containerd.log --unit=containerd.service
emit containerd-info.txt runtime_info
! has crio || emit_journal crio.log --unit=crio.service
emit_journal kern.log --dmesg
for name in cloud-init.log cloud-init-output.log; do
  [ ! -e /var/log/$name ] || emit $name tail -c "$max_bytes" /var/log/$name
done
emit_journal journal.log
find -L /var/log/pods -type f ${minutes:+-mmin -$minutes} 2>/dev/null | while IFS= read -r path; do
  name=${path#/var/log/}
  case $path in
    *.gz) emit "${name%.gz}" end_of gzip -dc "$path" ;;
    *) emit "$name" tail -c "$max_bytes" "$path" ;;
  esac
done
printf '\n%s done\n' "$boundary"
