# shellcheck shell=bash
# Bare hosts, which have no container runtime or Kubernetes, and the mirror that they install from.

MIRROR=http://$GATEWAY:8080

mirror_is_up() { curl --disable --silent --fail --max-time 5 --output /dev/null "$MIRROR/v2/"; }

ensure_mirror() { exclusively "$MUSTER_LAB/locks/mirror" start_mirror; }

start_mirror() {
  local directory=$MUSTER_LAB/mirror
  [[ ! -e $directory.ready ]] || return 0
  [[ ! -e $directory ]] || die "the mirror failed to start earlier; start a new lab"
  mkdir -p "$directory/images"
  ln -s "$(part host-root)"/repositories/* "$directory/"
  ln -s "$MUSTER_LAB/parts/releases" "$directory/kubernetes"
  write_pause_image "$directory/images/pause.tar"
  write_edge_image "$directory/images/installation-package.tar"
  start_daemon "$directory.log" python3 -B "$LAB_SOURCE/stand-ins/mirror.py" "$directory" "$GATEWAY" "${MIRROR##*:}"
  wait_until 30 mirror_is_up || die_with_log "$directory.log" "the mirror did not start"
  touch "$directory.ready"
}

# Puts the packages of the host's system on the mirror, and prints their directory's name.
serve_debian_packages() {
  local name base
  name=$(<"$HOST/system")
  name=${name/debian12/debian}
  base=$(part "$(root_part)")
  exclusively "$MUSTER_LAB/locks/mirror" link_once "$base/repositories/debian" "$MUSTER_LAB/mirror/$name"
  echo "$name"
}

link_once() { [[ -e $2 ]] || ln -s "$1" "$2"; }

# Removes the runtime, the CNI plugins and Kubernetes. The pod network's configuration stays, as an add-on's would.
strip_host() {
  local root=$HOST/root repository
  ensure_mirror
  repository=$(serve_debian_packages)
  systemctl_on_disk disable kubelet.service
  rm "$root"/usr/bin/kube{adm,let} "$root/usr/lib/systemd/system/kubelet.service"
  chroot "$root" dpkg --purge conntrack containerd containernetworking-plugins runc >"$HOST/strip.log" 2>&1 ||
    die_with_log "$HOST/strip.log" "could not strip host $HOST_NAME"
  touch "$root/var/lib/lab-pause-image-loaded"
  cp "$MUSTER_LAB/mirror/$repository/Release.key" "$root/etc/apt/trusted.gpg.d/lab.asc"
  rm -f "$root"/etc/apt/sources.list.d/*
  echo "deb $MIRROR/$repository/ /" >"$root/etc/apt/sources.list"
  is_guest && return
  # Lowering an OOM score needs CAP_SYS_RESOURCE, which sandboxed machines do not grant.
  install -D -m 644 /dev/stdin "$root/etc/systemd/system/containerd.service.d/lab.conf" <<'END'
[Service]
ExecStartPre=-/usr/bin/sed -i "/restrict_oom_score_adj/ s/false/true/" /etc/containerd/config.toml
END
}
