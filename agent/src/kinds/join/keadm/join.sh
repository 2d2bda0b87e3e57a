# shellcheck shell=sh disable=SC2154
# In: arguments, as quoted words; tunnel, the HOST:PORT of cloudStream for a keadm that has no --set.
set -e
eval "set -- $arguments"
/usr/local/bin/keadm "$@"

if [ -n "$tunnel" ]; then
  sed -i -e '/^ *edgeStream:/,/^ *enable:/ s/enable: .*/enable: true/' \
    -e "/^ *edgeStream:/,/^ *server:/ s/server: .*/server: '$tunnel'/" "$edge_config"
  systemctl restart edgecore
fi
