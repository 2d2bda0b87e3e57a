# shellcheck shell=sh disable=SC2154
# In: arguments, for keadm, as quoted words.
# The certificate and its key may have been put outside /etc/kubeedge.
certificate=$(edge_setting edgeHub tlsCertFile)
key=$(edge_setting edgeHub tlsPrivateKeyFile)
[ -z "$arguments" ] || eval "keadm $arguments"

systemctl disable --now edgecore 2>/dev/null
rm -f -- "$certificate" "$key" /etc/systemd/system/edgecore.service
rm -rf /etc/kubeedge /var/lib/kubeedge
systemctl daemon-reload
systemctl reset-failed edgecore 2>/dev/null
[ ! -e /etc/kubeedge ]
