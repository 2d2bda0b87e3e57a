# shellcheck shell=sh disable=SC2154
systemctl disable --now edgecore 2>/dev/null
# The certificate and its key may have been put outside /etc/kubeedge.
rm -f -- "$(edge_setting edgeHub tlsCertFile)" "$(edge_setting edgeHub tlsPrivateKeyFile)" /etc/systemd/system/edgecore.service
rm -rf /etc/kubeedge /var/lib/kubeedge
systemctl daemon-reload
systemctl reset-failed edgecore 2>/dev/null
[ ! -e /etc/kubeedge ]
