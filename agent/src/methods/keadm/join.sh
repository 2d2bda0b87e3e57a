# shellcheck shell=sh disable=SC2154
# Joins the host with keadm.
# Inputs: arguments, as quoted words; tunnel, cloudStream's HOST:PORT if keadm has no --set;
# node_ip, which may be empty.
set -e
eval "set -- $arguments"
/usr/local/bin/keadm "$@"

if [ -n "$tunnel" ]; then
  sed -i -e '/^ *edgeStream:/,/^ *enable:/ s/enable: .*/enable: true/' \
    -e "/^ *edgeStream:/,/^ *server:/ s/server: .*/server: '$tunnel'/" "$edge_config"
  systemctl restart edgecore
fi

if [ -n "$node_ip" ] && [ "$(edge_setting edged nodeIP)" != "$node_ip" ]; then
  sed -i -e '/^ *nodeIP:/d' -e "s/^\( *\)hostnameOverride:.*/&\n\1nodeIP: '$node_ip'/" "$edge_config"
  systemctl restart edgecore
fi
