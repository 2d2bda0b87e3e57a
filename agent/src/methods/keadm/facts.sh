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

if [ -e "$edge_config" ]; then
  say_certificates keadm_ca "$(edge_setting edgeHub tlsCaFile)"
  say_certificates keadm_own "$(edge_setting edgeHub tlsCertFile)"
  say keadm_name "$(edge_setting edged hostnameOverride)"
  say keadm_service "$(systemctl is-active edgecore 2>/dev/null)"
fi
