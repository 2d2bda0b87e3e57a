# shellcheck shell=sh disable=SC2154
# Reports what keadm and its edgecore have on the host.
# Input: method, which is empty if the job's is not known.
say_tools bash gzip keadm pidof sha256sum tar
say_running cloudcore

has_traces=
if pidof edgecore >/dev/null 2>&1; then
  say keadm_trace "a running edgecore"
  has_traces=yes
fi
if [ -d /etc/kubeedge ] && [ -n "$(ls -A /etc/kubeedge 2>/dev/null)" ]; then
  say keadm_trace /etc/kubeedge
  has_traces=yes
fi

# A reset needs the version. A join with keadm does not, since it brings its own.
if [ -n "$has_traces" ] && [ "$method" != keadm ]; then
  say version "keadm $(keadm version -o short 2>/dev/null)"
fi

# Lists what a reset would delete, but neither keadm nor edgecore has created.
if [ -n "$has_traces" ]; then
  static_pods=$(edge_setting edged staticPodPath)
  # keadm's own reset, which a join never runs, also empties the kubelet's directories.
  set -- /etc/kubeedge
  [ "$method" = keadm ] || pidof kubelet >/dev/null 2>&1 ||
    set -- "$@" /var/lib/edged /var/lib/kubelet ${static_pods:+"$static_pods"}
  # The reset unmounts the volumes below /var/lib, and so keeps what they hold.
  find -H "$@" -mindepth 1 -xdev \
    \( -name pods -o -name 'plugins*' -o -name pki -o -name device-plugins -o -name checkpoints \
    -o -name image_manager -o -path '/etc/kubeedge/upgrade*' -o -path /etc/kubeedge/backup \
    -o -path /etc/kubeedge/ca -o -path /etc/kubeedge/certs \
    -o -path '/var/lib/*' -type d -exec mountpoint -q {} \; \) -prune -o -type f \
    ! -path '/etc/kubeedge/config/edgecore.yaml*' ! -name edgecore.service \
    ! -name '*_state' ! -name .kubelet-keep ! -name idle ! -path /etc/kubeedge/version \
    ! -path "$(edge_setting edgeHub tlsCertFile)" ! -path "$(edge_setting edgeHub tlsPrivateKeyFile)" \
    -print 2>/dev/null | sort -u | head -n 20 | say_lines keadm_deletes
fi

if [ -e "$edge_config" ]; then
  say_certificates keadm_ca "$(edge_setting edgeHub tlsCaFile)"
  say_certificates keadm_own "$(edge_setting edgeHub tlsCertFile)"
  say keadm_name "$(edge_setting edged hostnameOverride)"
  say keadm_service "$(systemctl is-active edgecore 2>/dev/null)"
fi
